// Package machine has the sections that measure on this machine's own cores and disk.
package machine

import "github.com/dsort/dsort/tools/results/harness"

const (
	mb = 1_000_000
	gb = 1000 * mb
)

// Sections lists them.
var Sections = []harness.Section{
	{Name: "memory", Kind: harness.Speed, Disk: 4 * gb, Measure: measureMemory},
	{Name: "shapes", Kind: harness.Speed, Disk: 9 * gb, Measure: measureShapes},
	{Name: "external", Kind: harness.Speed, Disk: 14 * gb, Measure: measureExternal},
	{Name: "tools", Kind: harness.Speed, Disk: 3 * gb, Measure: measureTools},
	{Name: "transports", Kind: harness.Speed, Disk: 3 * gb, Measure: measureTransports},
	{Name: "recovery", Kind: harness.Speed, Disk: 3 * gb, Measure: measureRecovery},
	{Name: "master", Kind: harness.Speed, Measure: measureMaster},

	{Name: "release", Kind: harness.Target, Disk: 4 * gb, Measure: measureAgainstRelease},
	{Name: "small", Kind: harness.Target, Disk: 1 * gb, Measure: measureSmall},
	{Name: "keys", Kind: harness.Target, Disk: 4 * gb, Measure: measureKeys},
	{Name: "scaling", Kind: harness.Target, Disk: 26 * gb, Measure: measureScaling},
	{Name: "merge", Kind: harness.Target, Measure: measureMerge},
	{Name: "many", Kind: harness.Target, Disk: 11 * gb, Measure: measureMany},
	{Name: "cores", Kind: harness.Target, Disk: 3 * gb, Measure: measureCores},
	{Name: "quic", Kind: harness.Target, Measure: measureQUIC},
	{Name: "compression", Kind: harness.Target, Disk: 5 * gb, Measure: measureCompression},
	{Name: "plan", Kind: harness.Target, Disk: 33 * gb, Measure: measurePlan},
	{Name: "wordcount", Kind: harness.Target, Disk: 16 * gb, Measure: measureWordCount},
}
