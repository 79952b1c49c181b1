//go:build !linux

package main

import "errors"

func measureBound(*lab, *sheet) error { return errors.ErrUnsupported }
func measureLinks(*lab, *sheet) error { return errors.ErrUnsupported }

var measureNetworks, measureVerdict, measureForecast, measureResume = measureLinks, measureBound, measureBound, measureBound
