package proof

import "github.com/dsort/dsort/tools/results/harness"

const (
	mb = 1_000_000
	gb = 1000 * mb
)

// Sections lists them.
var Sections = []harness.Section{
	{Name: "soak", Kind: harness.Proof, Measure: measureSoak},
	{Name: "simulation", Kind: harness.Proof, Measure: measureSimulation},
	{Name: "accept", Kind: harness.Proof, Disk: 12 * gb, Measure: measureAccept},
	{Name: "probe", Kind: harness.Proof, Disk: 8 * gb, Measure: measureProbe},
	{Name: "forecast", Kind: harness.Proof, Disk: 6 * gb, Measure: measureForecast},
	{Name: "gate", Kind: harness.Proof, Disk: 1 * gb, Measure: measureGate},
	{Name: "verdict", Kind: harness.Proof, Disk: 4 * gb, Measure: measureVerdict},
}
