// Package stream opens what can be read or written only once, such as a pipe or the standard streams.
package stream
