//go:build linux

package testhosts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Every host has its own /run, so all daemons can keep their state under the same names.
const slurmConfig = `ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=30
ReturnToService=2
NodeName=node[1-%d] CPUs=4 RealMemory=4096
PartitionName=all Nodes=ALL Default=YES State=UP
`

func (c *Cluster) slurmConfig() string { return filepath.Join(c.Dir, "slurm.conf") }

// StartSlurm makes every host a Slurm node that claims 4 cores and 4 GiB, with the controller on
// the first. Commands on any host then find the cluster. Slurm enforces no limit here. Each setting
// is a further line of slurm.conf.
func (c *Cluster) StartSlurm(settings ...string) error {
	controller, key := c.Hosts[0], filepath.Join(c.Dir, "munge.key")
	config := fmt.Sprintf(slurmConfig, len(c.Hosts)) + strings.Join(settings, "\n") + "\n"
	if err := os.WriteFile(c.slurmConfig(), []byte(config), 0o644); err != nil {
		return err
	}
	if err := controller.Script(`umask 077; head -c 128 /dev/urandom >"$1"; mkdir /run/slurmctld`, key); err != nil {
		return err
	}
	for _, h := range c.Hosts {
		if err := h.daemon("munged", "--foreground", "--force", "--key-file", key, "--socket", "/run/munge.socket",
			"--pid-file", "/run/munged.pid", "--seed-file", "/run/munged.seed"); err != nil {
			return err
		}
		if err := h.await("munged", `mkdir -p /run/slurmd; munge --no-input --socket /run/munge.socket`); err != nil {
			return err
		}
	}
	if err := controller.daemon("slurmctld", "-D", "-c"); err != nil {
		return err
	}
	if err := controller.await("slurmctld", `ss -Htln 'sport = 6817' | grep -q .`); err != nil {
		return err
	}
	for _, h := range c.Hosts {
		if err := h.daemon("slurmd", "-D", "-N", h.Name); err != nil {
			return err
		}
	}
	return controller.await("slurmctld", `[ "$(SLURM_CONF=$1 sinfo --noheader --format '%D %t')" = "$2 idle" ]`,
		c.slurmConfig(), fmt.Sprint(len(c.Hosts)))
}
