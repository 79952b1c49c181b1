package agent

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"

	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
)

// readNodes returns the nodes under sys, which is /sys/devices/system/node, that have any of the allowed CPUs.
func readNodes(sys fs.FS, allowed func(cpu int) bool) (nodes []call.Node) {
	lists, _ := fs.Glob(sys, "node*/cpulist") // a kernel without NUMA has none
	for _, name := range lists {
		var node call.Node
		text, err := fs.ReadFile(sys, name)
		if _, unnamed := fmt.Sscanf(name, "node%d/", &node.ID); err != nil || unnamed != nil {
			return nil
		}
		node.CPUs = slices.DeleteFunc(meter.ParseCoreList(string(text)), func(cpu int) bool { return !allowed(cpu) })
		if len(node.CPUs) > 0 {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b call.Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes
}
