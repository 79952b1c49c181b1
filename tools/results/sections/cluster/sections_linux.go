package cluster

import "github.com/dsort/dsort/tools/results/harness"

const (
	mb = 1_000_000
	gb = 1000 * mb
)

// Sections lists them.
var Sections = []harness.Section{
	{Name: "bound", Kind: harness.Speed, Disk: 12 * gb, Measure: measureBound},
	{Name: "scale-bench", Kind: harness.Speed, Disk: 12 * gb, Measure: measureScaleBench},
	{Name: "store", Kind: harness.Speed, Disk: 5 * gb, Measure: measureStore},
	{Name: "spark", Kind: harness.Speed, Disk: 16 * gb, Measure: measureSpark},

	{Name: "other-bounds", Kind: harness.Target, Disk: 12 * gb, Measure: measureOtherBounds},
	{Name: "scale", Kind: harness.Target, Disk: 15 * gb, Measure: measureScale},
	{Name: "scale-verdict", Kind: harness.Target, Disk: 4 * gb, Measure: measureScaleVerdict},
	{Name: "cluster-tools", Kind: harness.Target, Disk: 9 * gb, Measure: measureClusterTools},
	{Name: "links", Kind: harness.Target, Disk: 2 * gb, Measure: measureLinks},
	{Name: "networks", Kind: harness.Target, Disk: 1 * gb, Measure: measureNetworks},
	{Name: "store-sizes", Kind: harness.Target, Disk: 45 * gb, Measure: measureStoreSizes},
	{Name: "resume", Kind: harness.Target, Disk: 4 * gb, Measure: measureResume},
}
