// Package cluster has the sections that measure speed on simulated hosts.
package cluster
