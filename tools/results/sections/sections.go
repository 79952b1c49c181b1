// Package sections has the measurements of RESULTS.md, a function for each section of the page.
package sections

import "github.com/dsort/dsort/tools/results/harness"

const (
	mb = 1_000_000
	gb = 1000 * mb
)

// All is in the order of the page.
var All = []harness.Section{
	{Name: "bound", Title: "Against the hardware's bound", Disk: 12 * gb, Measure: measureBound},
	{Name: "bound-links", Title: "The bound, with busy links", Disk: 8 * gb, Measure: measureBoundLinks},
	{Name: "scale", Title: "CPU time on the scale model", Disk: 15 * gb, Measure: measureScale},
	{Name: "scale-bench", Title: "A default benchmark on the scale model", Disk: 12 * gb, Measure: measureScaleBench},
	{Name: "scale-verdict", Title: "The verdict on the scale model", Disk: 4 * gb, Measure: measureScaleVerdict},
	{Name: "spark", Title: "Beside Spark", Disk: 16 * gb, Measure: measureSpark},
	{Name: "verdict", Title: "The verdict", Disk: 4 * gb, Measure: measureVerdict},
	{Name: "probe", Title: "The probe against fio and iperf3", Disk: 8 * gb, Measure: measureProbe},
	{Name: "accept", Title: "Acceptance, blind", Disk: 12 * gb, Measure: measureAccept},
	{Name: "forecast", Title: "Planning on the rig", Disk: 6 * gb, Measure: measureForecast},
	{Name: "gate", Title: "The regression gate", Disk: 1 * gb, Measure: measureGate},
	{Name: "memory", Title: "In memory", Disk: 2 * gb, Measure: measureMemory},
	{Name: "rivals", Title: "Other sorts in memory", Disk: 4 * gb, Measure: measureRivals},
	{Name: "small", Title: "A small job", Disk: 1 * gb, Measure: measureSmall},
	{Name: "shapes", Title: "Key shapes", Disk: 9 * gb, Measure: measureShapes},
	{Name: "keys", Title: "Typed keys", Disk: 4 * gb, Measure: measureKeys},
	{Name: "external", Title: "Larger than memory", Disk: 14 * gb, Measure: measureExternal},
	{Name: "scaling", Title: "Ten times the data", Disk: 26 * gb, Measure: measureScaling},
	{Name: "tools", Title: "Generate and validate", Disk: 3 * gb, Measure: measureTools},
	{Name: "cluster-tools", Title: "Generate and validate on a cluster", Disk: 9 * gb, Measure: measureClusterTools},
	{Name: "merge", Title: "Merge", Measure: measureMerge},
	{Name: "workers", Title: "Two workers", Disk: 3 * gb, Measure: measureWorkers},
	{Name: "many", Title: "Many workers", Disk: 11 * gb, Measure: measureMany},
	{Name: "cores", Title: "Threads", Disk: 3 * gb, Measure: measureCores},
	{Name: "quic", Title: "QUIC", Measure: measureQUIC},
	{Name: "compression", Title: "Compression", Disk: 5 * gb, Measure: measureCompression},
	{Name: "links", Title: "Shaped links", Disk: 2 * gb, Measure: measureLinks},
	{Name: "networks", Title: "Two networks", Disk: 1 * gb, Measure: measureNetworks},
	{Name: "store", Title: "Object storage", Disk: 45 * gb, Measure: measureStore},
	{Name: "recovery", Title: "Recovery", Disk: 3 * gb, Measure: measureRecovery},
	{Name: "resume", Title: "A master that comes back", Disk: 4 * gb, Measure: measureResume},
	{Name: "soak", Title: "Random faults", Measure: measureSoak},
	{Name: "simulation", Title: "Simulated faults", Measure: measureSimulation},
	{Name: "master", Title: "The master at scale", Measure: measureMaster},
	{Name: "plan", Title: "Planning", Disk: 33 * gb, Measure: measurePlan},
	{Name: "wordcount", Title: "Word count", Disk: 16 * gb, Measure: measureWordCount},
}
