package slurm

import (
	"context"
	"math"
	"os/exec"
	"regexp"
	"strconv"
	"time"
)

const (
	// portsPerStep is how many ports an srun of one node listens on.
	portsPerStep = 5
	// configTimeout bounds the question to the controller.
	configTimeout = 30 * time.Second
)

var portRange = regexp.MustCompile(`(?m)^SrunPortRange\s*=\s*(\d+)-(\d+)`)

// readConfig returns the cluster's settings. If it cannot, the steps start as they do where ports are ample.
func readConfig(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, configTimeout)
	defer cancel()
	config, _ := exec.CommandContext(ctx, "scontrol", "show", "config").Output()
	return string(config)
}

// groupSize returns for how many nodes one relay runs srun, or zero if this host has the ports to run them all. Every
// host has the whole SrunPortRange, of which this one leaves half to its other users. The square root makes the relays
// as few as the steps of each.
func groupSize(config string, nodes int) int {
	match := portRange.FindStringSubmatch(config)
	if match == nil {
		return 0
	}
	first, _ := strconv.Atoi(match[1]) // the pattern has checked both
	last, _ := strconv.Atoi(match[2])
	if last == 0 || nodes*portsPerStep <= (last-first+1)/2 {
		return 0
	}
	return int(math.Ceil(math.Sqrt(float64(nodes))))
}
