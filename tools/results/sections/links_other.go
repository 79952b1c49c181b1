//go:build !linux

package sections

import "errors"

func measureBound(*lab, *sheet) error { return errors.ErrUnsupported }
func measureLinks(*lab, *sheet) error { return errors.ErrUnsupported }

var (
	measureNetworks, measureStore                  = measureLinks, measureLinks
	measureVerdict, measureForecast, measureResume = measureBound, measureBound, measureBound
)
