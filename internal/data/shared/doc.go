// Package shared is a master's view of the storage that all its workers see.
package shared
