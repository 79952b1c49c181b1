package launch

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/dsort/dsort/internal/measure/meter"
)

// moveMethod keeps an agent, and the workers that it starts from then on, to some CPUs.
const moveMethod Method[[]int, None] = "move"

// Node is a NUMA node: some CPUs, and the memory that is near them. The kernel takes a process's memory, and the page
// cache that it fills, from the node that it runs on, for as long as that has any free.
type Node struct {
	ID   int
	CPUs []int
}

// readNodes returns the nodes under sys, which is /sys/devices/system/node, that have any of the allowed CPUs.
func readNodes(sys fs.FS, allowed func(cpu int) bool) (nodes []Node) {
	lists, _ := fs.Glob(sys, "node*/cpulist") // a kernel without NUMA has none
	for _, name := range lists {
		var node Node
		text, err := fs.ReadFile(sys, name)
		if _, unnamed := fmt.Sscanf(name, "node%d/", &node.ID); err != nil || unnamed != nil {
			return nil
		}
		node.CPUs = slices.DeleteFunc(meter.ParseCoreList(string(text)), func(cpu int) bool { return !allowed(cpu) })
		if len(node.CPUs) > 0 {
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes
}

// takeNode gives the worker a node if its host has several, and as many workers for each.
func (w *Worker) takeNode(fitThreads bool) {
	nodes := len(w.Nodes)
	if nodes < 2 || w.OnHost.Of%nodes != 0 {
		return
	}
	sharers := w.OnHost.Of / nodes
	w.Node = &w.Nodes[w.OnHost.Index/sharers]
	if fitThreads {
		w.Budget.Threads = min(w.Budget.Threads, (len(w.Node.CPUs)-1)/sharers+1)
	}
}

// moveAgent puts the agent where the worker runs, since jobs of different sizes share agents. The input that it
// generates then lies in the worker's own memory, and it probes what the worker will meet.
func (w *Worker) moveAgent(ctx context.Context) error {
	if w.node == w.Node {
		return nil
	}
	var cpus []int
	for i := range w.Nodes {
		if w.Node == nil || w.Node == &w.Nodes[i] {
			cpus = append(cpus, w.Nodes[i].CPUs...)
		}
	}
	if _, err := moveMethod.Call(ctx, w.Agent, cpus); err != nil {
		return err
	}
	w.node = w.Node
	return nil
}
