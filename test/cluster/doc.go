// Package cluster tests dsort on several hosts, which are network namespaces of this machine, with
// real sshd and Slurm daemons. The tests need root: run them with "make test-cluster".
package cluster
