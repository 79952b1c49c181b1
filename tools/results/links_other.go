//go:build !linux

package main

import "errors"

func measureLinks(*lab, *sheet) error { return errors.ErrUnsupported }
