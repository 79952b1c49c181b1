// Package testhosts makes several hosts on one Linux machine, for tests and measurements. Each has
// its own network, host name, home and mounts; all share the machine's other files and its cores.
// No packet can leave them: their bridges live in a namespace of their own, with no way out.
//
// It needs root, util-linux and iproute2, and for some calls nftables, openssh-server, or Slurm and
// munge. The namespaces have no names, so they vanish with the last process in them.
package testhosts
