// Package launcher defines how a cluster reaches its machines.
package launcher

import "github.com/dsort/dsort/internal/launch"

type Machine = launch.Host
