package acceptance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// A disk that reads and writes at fastFactor times its peers' rates is not like them. Nor is one that is far
// faster in one direction, as it is when most of its peers are slow.
const fastFactor = 1.6

// onDisk starts a finding on one of a node's directories, or on all of them if given is empty.
func onDisk(kind resultfile.FindingKind, n *hardware.Node, given string) resultfile.Finding {
	f := resultfile.Finding{
		Kind: kind, Hosts: []string{n.Name}, Device: given, Reason: doc.Join(" ", n.Name, given) + ": ",
	}
	if kind != resultfile.MissingDisk { // the drives behind a missing disk's directory are some other disk's
		f.Parts = n.Dir(given).Drives
	}
	return f
}

// givenDirs returns the directories of all nodes, as the user gave them, each once.
func givenDirs(nodes []*hardware.Node) (all []string) {
	for _, n := range nodes {
		for _, dir := range n.Dirs {
			all = append(all, dir.Given)
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(given string) bool { return given == "" })
}

func (j *judge) addMissing(n *hardware.Node, given, format string, args ...any) {
	if !j.has(n, given, resultfile.MissingDisk) {
		f := onDisk(resultfile.MissingDisk, n, given)
		f.Reason += fmt.Sprintf(format, args...)
		j.add(f)
	}
}

// findMissingDisks finds directories that have no disk of their own behind them, and hosts with too few disks.
func (j *judge) findMissingDisks() {
	nodes := j.probed.Nodes
	usualDisks := int(usualRate(nodes, func(n *hardware.Node) float64 { return float64(len(n.Drives)) }))
	for _, given := range givenDirs(nodes) {
		having := calc.Filter(nodes, func(n *hardware.Node) bool { return n.Dir(given).Path != "" })
		j.findUnmounted(given, having)
		var lacking []resultfile.Finding
		for _, n := range nodes {
			if n.Dir(given).Path == "" && 2*len(having) >= len(nodes) && len(n.Drives) < usualDisks &&
				!j.has(n, given, resultfile.MissingDisk) {
				f := onDisk(resultfile.MissingDisk, n, given)
				f.Reason += fmt.Sprintf("there is no such directory, which %d of %d hosts have", len(having),
					len(nodes))
				lacking = append(lacking, f)
			}
		}
		j.addAlike(lacking)
	}
	inMemory := calc.Filter(nodes, func(n *hardware.Node) bool { return n.Limits.NoDevice })
	for _, n := range nodes {
		switch {
		case j.has(n, anyDevice, resultfile.MissingDisk):
		case len(n.Drives) < usualDisks:
			j.addMissing(n, "", "has %s, where %d is usual", english.Plural(len(n.Drives), "disk", ""), usualDisks)
		case n.Limits.NoDevice && len(inMemory) < len(nodes):
			j.addMissing(n, "", "its files were not seen to pass a device, as those of other hosts were")
		}
	}
	if len(inMemory) == len(nodes) && len(nodes) > 0 && j.file.Surveyed().IsAcceptance {
		j.add(resultfile.Finding{
			Kind: resultfile.MissingDisk, Hosts: hardware.NamesOf(nodes...),
			Reason: hardware.FoldNames(nodes...) + ": the files were not seen to pass a device; " +
				"give --dir on local disks",
		})
	}
	if n := sharingOneDisk(nodes); n != nil && !j.has(n, anyDevice, resultfile.MissingDisk) {
		j.warn("on %s, %s are on %s", n.Name, english.Plural(len(n.Dirs), "directory", "directories"),
			english.Plural(len(n.Drives), "disk", ""))
	}
}

// sharingOneDisk returns a node that has two directories on one disk, or nil.
func sharingOneDisk(nodes []*hardware.Node) *hardware.Node {
	for _, n := range nodes {
		onDisks := calc.Filter(n.Dirs, func(d resultfile.Dir) bool { return !d.InMemory() })
		if len(n.Drives) > 0 && len(onDisks) > len(n.Drives) {
			return n
		}
	}
	return nil
}

// findUnmounted finds the nodes on which a directory is not on the kind of mount that it is on elsewhere.
func (j *judge) findUnmounted(given string, nodes []*hardware.Node) {
	isMountPoint := slices.ContainsFunc(nodes, func(n *hardware.Node) bool {
		dir := n.Dir(given)
		return dir.Mount == dir.Path && !dir.InMemory()
	})
	usualMount := mostUsual(nodes, func(n *hardware.Node) string { return n.Dir(given).Mount })
	isOnDisk := slices.ContainsFunc(nodes, func(n *hardware.Node) bool { return !n.Dir(given).InMemory() })
	for _, n := range nodes {
		dir := n.Dir(given)
		lacksUsualMount := len(dir.Mount) < len(usualMount) && strings.HasPrefix(dir.Path, usualMount+"/")
		switch {
		case dir.Mount == "":
		case dir.Unmounted || isMountPoint && dir.Mount != dir.Path || lacksUsualMount:
			j.addMissing(n, given, "no disk is mounted there; the directory is on %s, which is mounted at %s",
				dir.Device, dir.Mount)
		case dir.InMemory() && isOnDisk:
			j.addMissing(n, given, "the directory is in memory (%s), where other hosts have a disk", dir.FileSystem)
		}
	}
}

// standings leaves the missing disks out, since their directories have the rates of something else.
func (j *judge) standings() []hardware.Standing {
	return j.probed.Standings(func(n *hardware.Node, d *hardware.Drive) bool {
		return j.has(n, d.Path, resultfile.MissingDisk)
	})
}

func (j *judge) findSlowDisks() {
	for _, s := range j.standings() {
		reading := shortfall{resultfile.Reading, s.Read.Rate, s.Read.Usual}
		writing := shortfall{resultfile.Writing, s.Write.Rate, s.Write.Usual}
		if slow := under(slowShare, reading, writing); len(slow) > 0 {
			j.add(withRates(onDisk(resultfile.SlowDisk, s.Node, s.Drive.Path), "its peers manage", slow...))
		}
		if mixed := s.Drive.Rates.DiskMixed; mixed > 0 && mixed < farUnderShare*s.Together.DiskMixed {
			f := onDisk(resultfile.SlowDisk, s.Node, s.Drive.Path)
			f.Measured = mixed
			f.Expected = s.Together.DiskMixed
			f.Reason += fmt.Sprintf("reads and writes at once at %s, where its peers manage %s", rateText(f.Measured),
				rateText(f.Expected))
			j.add(f)
		}
		// Only the rates of all disks at once count here. A disk that was measured again by itself may have had more.
		reading.measured = s.Drive.Rates.DiskRead
		writing.measured = s.Drive.Rates.DiskWrite
		if len(under(fastFactor, reading, writing)) == 0 || len(under(1/farUnderShare, reading, writing)) < 2 {
			f := withRates(onDisk(resultfile.UnlikeHost, s.Node, s.Drive.Path), "its peers manage", reading, writing)
			f.Reason += "; check that the right disk is mounted there"
			j.add(f)
		}
	}
	j.findSlowControllers()
	if slices.ContainsFunc(j.probed.Nodes, func(n *hardware.Node) bool { return len(n.Disks()) < len(n.Drives) }) {
		j.warn("the directories that are in memory were not compared, since the cores set their rates")
	}
}

// findSlowControllers finds hosts whose disks are each in order, and slow together.
func (j *judge) findSlowControllers() {
	sharers := map[string]int{}
	for _, n := range j.probed.Nodes {
		for _, d := range n.Drives {
			sharers[d.ID]++
		}
	}
	disks := usualRate(j.probed.Nodes, func(n *hardware.Node) float64 { return float64(len(n.Disks())) })
	nodes := calc.Filter(j.probed.Nodes, func(n *hardware.Node) bool {
		isShared := slices.ContainsFunc(n.Disks(), func(d *hardware.Drive) bool { return sharers[d.ID] > 1 })
		return disks > 1 && len(n.Disks()) == int(disks) && !isShared &&
			!j.has(n, anyDevice, resultfile.SlowDisk, resultfile.MissingDisk)
	})
	together := func(n *hardware.Node) (sum resultfile.DiskRates) {
		for _, d := range n.Disks() {
			sum.Add(d.Rates)
		}
		return sum
	}
	usualRead := usualRate(nodes, func(n *hardware.Node) float64 { return together(n).DiskRead })
	usualWrite := usualRate(nodes, func(n *hardware.Node) float64 { return together(n).DiskWrite })
	for _, n := range nodes {
		slow := under(collapsedShare, shortfall{resultfile.Reading, together(n).DiskRead, usualRead},
			shortfall{resultfile.Writing, together(n).DiskWrite, usualWrite})
		if len(slow) > 0 {
			f := onDisk(resultfile.SlowDisk, n, "")
			f.Reason += "with all its disks at once it "
			f = withRates(f, "its peers manage", slow...)
			f.Reason += "; each disk alone is in order, so check their controller and its slot"
			j.add(f)
		}
	}
}
