//go:build !linux

package sections

import (
	"errors"

	"github.com/dsort/dsort/tools/results/harness"
)

func needsLinux(*harness.Lab, *harness.Sheet) error { return errors.ErrUnsupported }

// These sections run on the rig.
var (
	measureAccept       = needsLinux
	measureBound        = needsLinux
	measureBoundLinks   = needsLinux
	measureClusterTools = needsLinux
	measureForecast     = needsLinux
	measureLinks        = needsLinux
	measureNetworks     = needsLinux
	measureProbe        = needsLinux
	measureResume       = needsLinux
	measureScale        = needsLinux
	measureScaleBench   = needsLinux
	measureScaleVerdict = needsLinux
	measureSpark        = needsLinux
	measureStore        = needsLinux
	measureVerdict      = needsLinux
)
