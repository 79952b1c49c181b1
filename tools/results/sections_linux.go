package main

import (
	"slices"

	"github.com/dsort/dsort/tools/results/sections/cluster"
	"github.com/dsort/dsort/tools/results/sections/machine"
	"github.com/dsort/dsort/tools/results/sections/proof"
)

var sections = slices.Concat(machine.Sections, cluster.Sections, proof.Sections)
