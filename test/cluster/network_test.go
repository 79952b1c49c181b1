//go:build linux && cluster

package cluster

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dsort/dsort/test/testhosts"
)

// slowLink makes a shuffle last for seconds, so that a test can step into it.
const slowLink = 10_000_000

func TestPacketLoss(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		j := newJob(t, testhosts.Options{Hosts: 3})
		for _, h := range j.Hosts {
			must(t, h.Lose(2))
			// Otherwise dozens of packets pass, or are lost, as one.
			must(t, h.Script("ip link set eth0 gso_max_segs 1"))
		}
		j.start("--transport", transport)
		j.wantSorted()
		if !j.Hosts[1].HasDropped() {
			t.Error("no packet was lost")
		}
	})
}

func TestSmallMTU(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		j := newJob(t, testhosts.Options{Hosts: 2, MTU: 1280})
		j.start("--transport", transport)
		j.wantSorted()
	})
}

func TestBlockedUDP(t *testing.T) {
	t.Parallel()
	j := newJob(t, testhosts.Options{Hosts: 2})
	must(t, j.Hosts[1].BlockUDP())
	j.startMaster("--worker-timeout", "5s")
	for _, h := range j.Hosts {
		j.startWorker(h, "--listen", ":7001")
	}
	// Neither hears the other, and either may say so first.
	wantText(t, j.wantFailure(), "peer 10.71.0.", ":7001", "--transport tls")

	j.start("--transport", "tls")
	j.wantSorted()
}

func TestFirewallThatOpensOnlyTheFixedPorts(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		j := newJob(t, testhosts.Options{Hosts: 3})
		protocol := map[string]string{"quic": "udp", "tls": "tcp", "tcp": "tcp"}[transport]
		for _, h := range j.Hosts {
			must(t, h.Script(`nft "add table inet wall
				add chain inet wall in { type filter hook input priority 0; policy drop; }
				add rule inet wall in ct state established,related accept
				add rule inet wall in tcp dport 7000 accept
				add rule inet wall in $1 dport 7001 accept"`, protocol))
		}
		j.startMaster("--listen", ":7000", "--transport", transport)
		for _, h := range j.Hosts {
			j.startWorker(h, "--listen", ":7001")
		}
		j.wantSorted()
	})
}

func TestSmallSocketBuffersGetOneHint(t *testing.T) {
	t.Parallel()
	j := newJob(t, testhosts.Options{Hosts: 3})
	self, err := os.Executable()
	must(t, err)
	j.startMaster()
	line := append([]string{smallBuffersFlag, dsort}, j.workerLine()...)
	for _, h := range j.Hosts {
		j.workers = append(j.workers, start(t, h, withToken, self, line...))
	}
	j.wantSorted()
	for _, w := range j.workers {
		said := w.stderr.String()
		if strings.Count(said, "buffer") != 1 || !strings.Contains(said, "sysctl -w net.core.rmem_max=") {
			t.Errorf("want one hint with the sysctl, got %q", said)
		}
	}
}

func TestShortPartitionCostsNothing(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		j := newJob(t, testhosts.Options{Hosts: 3, Rate: slowLink})
		j.start("--transport", transport, "--worker-timeout", "30s")
		awaitShuffle(t, j.Hosts[2], 500_000)
		must(t, j.Hosts[2].Partition(j.Hosts[:2]...))
		time.Sleep(time.Second)
		if !j.Hosts[2].HasDropped() {
			t.Error("the partition cost no packet")
		}
		must(t, j.Heal())
		if trial := j.wantSorted(); trial.Retries != 0 {
			t.Errorf("%d retries", trial.Retries)
		}
	})
}

func TestLongPartitionHeals(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		j := newJob(t, testhosts.Options{Hosts: 3, Rate: slowLink})
		j.start("--transport", transport, "--worker-timeout", "5s")
		awaitShuffle(t, j.Hosts[2], 500_000)
		must(t, j.Hosts[2].Partition(j.Hosts[:2]...))
		j.workers[2].awaitText(&j.workers[2].stderr, "lost the master")
		must(t, j.Heal())
		if trial := j.wantSorted(); trial.Workers[2].Restarts == 0 {
			t.Error("the worker that was cut off did not rejoin")
		}
	})
}

func TestPartitionBetweenWorkersHeals(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		j := newJob(t, testhosts.Options{Hosts: 3, Rate: slowLink})
		j.start("--transport", transport, "--worker-timeout", "10s")
		awaitShuffle(t, j.Hosts[2], 500_000)
		// Both still hear the master, so no new roster comes. Their fetches fail after 25 s, and the job after 30 s.
		heal := time.After(26 * time.Second)
		must(t, j.Hosts[2].Partition(j.Hosts[1]))
		<-heal
		must(t, j.Heal())
		j.wantSorted()
	})
}

func TestDroppedShuffleEndsTheJobOnTime(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	for _, storage := range []string{"local", "shared"} {
		t.Run(storage, func(t *testing.T) {
			t.Parallel()
			eachTransport(t, func(t *testing.T, transport string) {
				j := newJob(t, testhosts.Options{Hosts: 3, Rate: slowLink})
				flags := []string{"--transport", transport, "--worker-timeout", timeout.String()}
				paths := []string{"-I", "in", "-O", "out"}
				if storage == "shared" {
					paths = nil
					flags = append(flags, "--output", filepath.Join(j.Dir, "out"), "--input", j.shareInput())
				}
				j.startMaster(flags...)
				for _, h := range j.Hosts {
					line := append([]string{"worker", j.address, "--listen", ":7001"}, paths...)
					j.workers = append(j.workers, start(t, h, withToken, dsort, line...))
				}
				awaitShuffle(t, j.Hosts[2], 500_000)
				firstBlocked := time.Now()
				for _, h := range j.Hosts {
					must(t, h.BlockPort(7001))
				}
				allBlocked := time.Now()
				<-j.master.done
				t.Logf("the job ended after %v", time.Since(firstBlocked))
				if time.Since(firstBlocked) < 3*timeout-time.Second || time.Since(allBlocked) > 5*timeout {
					t.Errorf("the job did not end after three times %v", timeout)
				}
				wantText(t, j.wantFailure(), "no answer from", ":7001", "--worker-timeout")
			})
		})
	}
}

// shareInput puts the job's records into one file that every host sees.
func (j *job) shareInput() string {
	records := slices.Collect(slices.Chunk(j.sorted, recordSize))
	rand.New(rand.NewChaCha8([32]byte{})).Shuffle(len(records), reflect.Swapper(records))
	path := filepath.Join(j.Dir, "in")
	must(j.t, os.WriteFile(path, slices.Concat(records...), 0o600))
	return path
}

func TestSlowLinkIsNotTakenForADeadOne(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		// Each host needs 3 MB from the other, which takes 24 s. A request for 1 MiB outlasts three timeouts.
		j := newJob(t, testhosts.Options{Hosts: 2, Rate: 1_000_000})
		j.start("--transport", transport, "--worker-timeout", "3s")
		j.wantSorted()
	})
}

func TestMasterPicksTheRealNetwork(t *testing.T) {
	t.Parallel()
	j := newJob(t, testhosts.Options{Hosts: 2})
	for _, h := range j.Hosts {
		must(t, h.ReplaceFile("/etc/hosts", fmt.Sprintf("127.0.0.1 localhost\n127.0.1.1 %s\n", h.Name)))
		// Like Docker's, the bridge has the same address on every host, and a container behind it.
		must(t, h.Script(`
			ip link add docker0 index 100 up type bridge
			ip link add container up master docker0 type veth peer name inside
			ip link set inside up
			ip address add 172.17.0.1/16 dev docker0`))
	}
	j.start()
	j.wantSorted()
	got := j.master.stdout.String()
	if !strings.HasPrefix(got, "10.71.0.1:") || !strings.HasSuffix(got, "\n10.71.0.1, 10.71.0.2\n") {
		t.Errorf("the master printed %q", got)
	}

	// On the master's own host, its name leads to loopback, which is no address for peers.
	j.startMaster("--force", "--listen", ":7000")
	j.address = "node1:7000"
	j.startWorker(j.Hosts[0])
	j.address = "10.71.0.1:7000"
	j.startWorker(j.Hosts[1])
	j.wantSorted()
}

func TestIPv6Only(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string) {
		j := newJob(t, testhosts.Options{Hosts: 2, MTU: 1280})
		for _, h := range j.Hosts {
			must(t, h.Script("ip -4 address flush dev eth0"))
		}
		j.start("--transport", transport)
		j.wantSorted()
		wantText(t, j.master.stdout.String(), "[fd71::1]:", "\nfd71::1, fd71::2\n")
	})
}
