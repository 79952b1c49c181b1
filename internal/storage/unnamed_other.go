//go:build !linux

package storage

import (
	"errors"
	"os"
)

func openUnnamed(string) (*os.File, error) { return nil, errors.ErrUnsupported }
func linkUnnamed(*os.File, string) error   { return errors.ErrUnsupported }
func reserve(*os.File, int64) error        { return nil }
