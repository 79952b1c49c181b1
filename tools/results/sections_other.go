//go:build !linux

package main

import "github.com/dsort/dsort/tools/results/harness"

// The harness refuses to open on other systems.
var sections []harness.Section
