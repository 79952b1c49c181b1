//go:build !linux

package agent

import (
	"context"
	"errors"

	"github.com/dsort/dsort/internal/launch/call"
)

func usableNodes() []call.Node { return nil }

func pin(context.Context, []int) (call.None, error) { return call.None{}, errors.ErrUnsupported }
