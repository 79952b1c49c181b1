package harness

import (
	"fmt"

	"al.essio.dev/pkg/shellescape"

	"github.com/dsort/dsort/internal/measure/report/doc"
)

// Peer is a program that dsort is measured against.
type Peer struct {
	Name    string
	Version string // a command that makes it ready and prints its version, or fails
	Install string
}

const RunInstaller = "run 'tools/install.sh results'"

// Release is an earlier commit of dsort, which some targets are set against.
type Release struct {
	Commit string
	Peer   *Peer
}

// Program returns the name under which commands find the release, once its peer has been found.
func (r Release) Program() string { return "dsort-" + r.Commit }

func release(commit string) Release {
	r := Release{Commit: commit}
	r.Peer = &Peer{
		Name: "dsort's release",
		Version: fmt.Sprintf(`test -x "$BIN/%[2]s" || { mkdir -p "$BIN/%[1]s" &&
			git archive %[1]s | tar -x -C "$BIN/%[1]s" &&
			CGO_ENABLED=0 go build -C "$BIN/%[1]s" -trimpath -o "$BIN/%[2]s" ./cmd/dsort; } &&
			echo %[1]s`, commit, r.Program()),
		Install: "run this in a clone with the whole history",
	}
	return r
}

var (
	FirstRelease  = release("372b4a5")
	SecondRelease = release("cf02df0")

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

// Sorter returns a dsort, of this or another release, that must sort in into out.
func (l *Lab) Sorter(name string, in Dataset, p *Peer, command string) *Contestant {
	return &Contestant{Name: name, Command: command, Input: in, Check: l.sortedRecords(in), Peer: p}
}

// Rival returns another program's sort, which "dsort bench --sorter" times and validates. A cold one is synced too.
func Rival(name string, in Dataset, cache cacheState, p *Peer, command string) *Contestant {
	conditions := "--warm --no-sync"
	if cache == Cold {
		conditions = "--cold"
	}
	line := fmt.Sprintf("dsort bench --input %s --dir %s --workers 1 --no-probe %s --json %s --sorter %s",
		in.Name, TmpName, conditions, ResultName, shellescape.Quote(command))
	return &Contestant{Name: name, Command: line, Input: in, Peer: p, Cache: cache}
}

// WarmSort returns a sort by one process, without fsync.
func (l *Lab) WarmSort(name string, in Dataset) *Contestant {
	return l.Sorter(name, in, nil, "dsort sort --no-sync "+in.Name+" -o out")
}

// ColdSort returns a sort by one process, from the disk to the disk.
func (l *Lab) ColdSort(in Dataset, memory int64) *Contestant {
	c := l.Sorter("dsort, "+doc.Bytes(in.Bytes), in, nil,
		fmt.Sprintf("dsort sort --cold --memory %dMB --json %s %s -o out", memory/mb, ResultName, in.Name))
	c.Cache = Cold
	c.External = in.Bytes > memory
	c.Touch = min(memory, 2*in.Bytes)
	return c
}
