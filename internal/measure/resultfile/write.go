package resultfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
)

// Version returns this program's version and, if the build recorded it, its commit.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	return VersionOf(info)
}

// Unversioned is the version of a build that does not know its sources, such as one made by go run.
const Unversioned = "devel"

// VersionOf is Version for any build.
func VersionOf(info *debug.BuildInfo) string {
	version := cmp.Or(strings.Trim(info.Main.Version, "()"), Unversioned)
	for _, setting := range info.Settings {
		// A pseudo-version already ends in the commit.
		commit := fmt.Sprintf("%.12s", setting.Value)
		if setting.Key == "vcs.revision" && !strings.Contains(version, commit) {
			version += " " + commit
		}
	}
	return version
}

// New returns a file of this program's schema and version.
func New(trials ...Trial) File {
	return File{Schema: Schema, Version: Version(), Trials: trials}
}

// Write writes f as JSON. Lists are never null in it.
func Write(w io.Writer, f File) error {
	f.Trials = append([]Trial{}, f.Trials...)
	for i := range f.Trials {
		t := &f.Trials[i]
		t.Phases = append([]Phase{}, t.Phases...)
		t.Workers = append([]Worker{}, t.Workers...)
	}
	if f.Acceptance != nil {
		f.Acceptance = new(*f.Acceptance)
		f.Acceptance.Requirements = append([]string{}, f.Acceptance.Requirements...)
		f.Acceptance.Findings = append([]Finding{}, f.Acceptance.Findings...)
		for i := range f.Acceptance.Findings {
			f.Acceptance.Findings[i].Hosts = append([]string{}, f.Acceptance.Findings[i].Hosts...)
		}
	}
	indented, err := json.MarshalIndent(f, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(joinNumbers(indented), '\n'))
	return err
}

// joinNumbers puts each list of numbers in indented JSON on one line, in place. Package json would give each of a
// timeline's thousands of numbers a line of its own.
func joinNumbers(indented []byte) []byte {
	joined := indented[:0]
	afterNumber := false
	for line := range bytes.Lines(indented) {
		text := bytes.TrimLeft(line, " ")
		isNumber := text[0] == '-' || '0' <= text[0] && text[0] <= '9'
		if isNumber || afterNumber {
			joined = bytes.TrimSuffix(joined, []byte("\n"))
			line = text
		}
		joined = append(joined, line...)
		afterNumber = isNumber
	}
	return joined
}
