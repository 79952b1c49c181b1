// Package location tells what a path stands for: a local file, or an object in a store.
package location
