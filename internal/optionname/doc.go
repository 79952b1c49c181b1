// Package optionname makes the errors of a Go package name its options in place of command-line flags.
package optionname
