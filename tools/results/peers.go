package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// peer is a program that dsort is measured against.
type peer struct {
	name    string
	version string // a command that makes it ready and prints its version, or fails
	install string
}

const runInstaller = "run 'tools/install.sh results'"

// Some targets are set against the first release.
const baselineCommit, baselineProgram = "372b4a5", "dsort-" + baselineCommit

var (
	baseline = &peer{"dsort's baseline",
		`mkdir -p "$BIN/source" && git archive ` + baselineCommit + ` | tar -x -C "$BIN/source" &&
		go build -C "$BIN/source" -o "$BIN/` + baselineProgram + `" ./cmd/dsort && echo ` + baselineCommit,
		"run this in a clone with the whole history"}
	coreutils = &peer{"GNU coreutils", "sort --version | sed -n 's/.*GNU coreutils) //p' | grep .",
		"install the package coreutils"}
	duckDB = &peer{"DuckDB", "duckdb --version", runInstaller}
	ips4o  = &peer{"IPS4o",
		`g++ -std=c++17 -O3 -DNDEBUG -march=native -fopenmp tools/ips4o/driver.cpp -o "$BIN/ips4o" -latomic &&
		echo "$(dpkg-query -Wf '${Version}' libips4o-dev), g++ $(g++ -dumpfullversion) -O3 -march=native"`,
		runInstaller}
)

// findPeer notes a peer's version on the sheet, or how to install it.
func (l *lab) findPeer(s *sheet, p *peer) bool {
	if found, known := s.peers[p]; known {
		return found
	}
	version, err := l.inRepository(p.version)
	if err == nil {
		s.versions = append(s.versions, p.name+" "+version)
	} else {
		s.gap("%s is missing: %s.", p.name, p.install)
	}
	s.peers[p] = err == nil
	return err == nil
}

// copier returns a contestant that must copy in to out.
func (l *lab) copier(name string, in dataset, cache cacheState, command string) *contestant {
	check := l.sameRecords(in)
	return &contestant{name: name, command: command, input: in, check: check, peer: coreutils, cache: cache}
}

func (l *lab) cp(in dataset) *contestant {
	return l.copier("cp", in, warm, "cp --reflink=never "+in.name+" out")
}

// sorter returns a contestant that must sort in into out.
func (l *lab) sorter(name string, in dataset, p *peer, command string) *contestant {
	return &contestant{name: name, command: command, input: in, check: l.sortedRecords(in), peer: p}
}

func gnuSort(arguments string) string {
	return fmt.Sprintf("LC_ALL=C sort -S 50%% --parallel=%d -T tmp%s", runtime.GOMAXPROCS(0), arguments)
}

// duckSort sorts ASCII records as lines of one column, with no sniffing, quoting or splitting.
func duckSort(in dataset, key string, settings ...string) string {
	const plain = `header=false, quote='', escape='', delim=e'\x01', new_line='\r\n'`
	query := fmt.Sprintf("COPY (FROM read_csv('%s', columns={line: 'VARCHAR'}, auto_detect=false, %s)\n"+
		"  ORDER BY %s) TO 'out' (FORMAT csv, %s)",
		in.name, plain, key, strings.ReplaceAll(plain, "=", " "))
	statements := slices.Concat([]string{"SET temp_directory='tmp'"}, settings, []string{query})
	return `duckdb -c "` + strings.Join(statements, ";\n  ") + `"`
}
