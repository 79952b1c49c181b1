//go:build guest && linux

package guest

import (
	"strings"
	"testing"
)

func TestOneFileIsKnownThroughTwoMounts(t *testing.T) {
	mountStacks(t)
	// The second mount caches the attributes, and the first then changes them.
	guest.run(t, `
		cd /mnt
		mkdir nfs/twice
		touch nfs/twice/in
		stat nfs2/twice nfs2/twice/in
		cp /input nfs/twice/in`)
	for _, c := range []struct{ args, refusal string }{
		{"nfs/twice/in -o nfs2/twice/in --force", "lies inside"},
		{"nvme/export/twice/in -o nfs2/twice/in --force", "lies inside"},
		{"nfs/twice -o nfs2/twice/sorted/", "lies inside"},
		{"nfs/twice/in nvme/export/twice/in -o /tmp/twice", "would count twice"},
		{"nfs/twice nfs2/twice -o /tmp/twice", "would count twice"},
	} {
		output, status := guest.try(t, "cd /mnt; dsort sort "+c.args+patient)
		if status == 0 || !strings.Contains(output, c.refusal) {
			t.Errorf("sort %s: exit status %d and\n%s", c.args, status, output)
		}
	}
	guest.run(t, "cmp /input /mnt/nvme/export/twice/in")
	guest.run(t, "dsort sort /mnt/nfs/twice/in -o /mnt/nfs2/twice/out"+patient)
	checkSorted(t, "/mnt/nvme/export/twice/out")
}

// TestWorkersShareNFSOverABadLink gives each of two workers its own mount of the export, and puts a veth between them
// that delays, reorders, repeats and loses packets.
func TestWorkersShareNFSOverABadLink(t *testing.T) {
	mountStacks(t)
	guest.run(t, `
		mkdir -p /var/run/netns
		/tools/ip netns add far
		/tools/ip link add near type veth peer name far netns far
		ip addr add 10.8.0.1/24 dev near
		ip link set near up
		/tools/ip -n far addr add 10.8.0.2/24 dev far
		/tools/ip -n far link set far up
		/tools/ip -n far link set lo up
		bad='root netem delay 20ms 10ms reorder 25% duplicate 1% loss 1%'
		/tools/tc qdisc add dev near $bad
		/tools/tc -n far qdisc add dev far $bad
		cp /input /mnt/nfs/shared`)
	for _, transport := range []string{"quic", "tls"} {
		t.Run(transport, func(t *testing.T) {
			output := "/mnt/nfs/by-" + transport
			// ip gives the far worker a mount namespace of its own.
			_, trial := measure(t, `
				export DSORT_TOKEN=a-secret-that-never-leaves-the-guest
				worker='dsort worker 10.8.0.1:7000 --threads 1 --tmp /tmp'
				$worker &
				near=$!
				/tools/ip netns exec far sh -c "mount -o bind /mnt/nfs2 /mnt/nfs && exec $worker" &
				far=$!
				trap 'status=$?; [ $status = 0 ] && wait $near && wait $far || { kill $near $far; exit 1; }' EXIT
				dsort master 2 --listen 10.8.0.1:7000 --input /mnt/nfs/shared --validate `+
				"--output "+output+" --transport "+transport+patientWithWorkers)
			checkSorted(t, output)
			for _, w := range trial.Workers {
				if w.Host.Interface == "" || w.Host.LinkSpeed != 0 {
					t.Errorf("the veth %q is taken for a link of %d bits a second", w.Host.Interface, w.Host.LinkSpeed)
				}
			}
		})
	}
}
