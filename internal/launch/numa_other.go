//go:build !linux

package launch

import (
	"context"
	"errors"
)

func usableNodes() []Node { return nil }

func move(context.Context, []int) (None, error) { return None{}, errors.ErrUnsupported }
