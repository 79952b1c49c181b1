package harness

// Peer is a program that dsort is measured against.
type Peer struct {
	Name    string
	Version string // a command that makes it ready and prints its version, or fails
	Install string
}

const RunInstaller = "run 'tools/install.sh results'"

// Some targets are set against the first release.
const BaselineCommit, BaselineProgram = "372b4a5", "dsort-" + BaselineCommit

var (
	Baseline = &Peer{
		Name: "dsort's baseline",
		Version: `mkdir -p "$BIN/source" && git archive ` + BaselineCommit + ` | tar -x -C "$BIN/source" &&
		go build -C "$BIN/source" -o "$BIN/` + BaselineProgram + `" ./cmd/dsort && echo ` + BaselineCommit,
		Install: "run this in a clone with the whole history",
	}
	Coreutils = &Peer{
		Name:    "GNU coreutils",
		Version: "sort --version | sed -n 's/.*GNU coreutils) //p' | grep .",
		Install: "install the package coreutils",
	}
)

// FindPeer notes a peer's version on the sheet, or how to install it.
func (l *Lab) FindPeer(s *Sheet, p *Peer) bool {
	if found, known := s.peers[p]; known {
		return found
	}
	version, err := l.InRepository(p.Version)
	if err == nil {
		s.Versions = append(s.Versions, p.Name+" "+version)
	} else {
		s.Gap("%s is missing: %s.", p.Name, p.Install)
	}
	s.peers[p] = err == nil
	return err == nil
}

// Copier returns a contestant that must copy in to out.
func (l *Lab) Copier(name string, in Dataset, cache cacheState, command string) *Contestant {
	check := l.SameRecords(in)
	return &Contestant{Name: name, Command: command, Input: in, Check: check, Peer: Coreutils, Cache: cache}
}

func (l *Lab) CP(in Dataset) *Contestant {
	return l.Copier("cp", in, Warm, "cp --reflink=never "+in.Name+" out")
}

// Sorter returns a contestant that must sort in into out.
func (l *Lab) Sorter(name string, in Dataset, p *Peer, command string) *Contestant {
	return &Contestant{Name: name, Command: command, Input: in, Check: l.sortedRecords(in), Peer: p}
}
