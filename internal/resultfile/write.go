package resultfile

import (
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
	return versionOf(info)
}

func versionOf(info *debug.BuildInfo) string {
	version := cmp.Or(strings.Trim(info.Main.Version, "()"), "devel")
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
		t.Phases, t.Workers = append([]Phase{}, t.Phases...), append([]Worker{}, t.Workers...)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(f)
}
