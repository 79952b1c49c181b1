// Package hostlist expands lists of hosts.
package hostlist

import "github.com/dsort/dsort/internal/launch"

var (
	Parse     = launch.ParseHosts
	PlainHost = launch.PlainHost
)
