package install

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// maxBuildBytes is far above any program's size.
const maxBuildBytes = 2 << 30

// platform is a system and an architecture, by Go's names for them.
type platform struct{ system, machine string }

func (p platform) String() string { return p.system + "/" + p.machine }

// goArch translates what uname -m prints, where Go has another name.
var goArch = map[string]string{
	"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm", "loongarch64": "loong64",
}

// platformOf reads what uname -sm prints.
func platformOf(uname string) platform {
	system, machine, _ := strings.Cut(strings.ToLower(process.OneLine(uname)), " ")
	return platform{system, cmp.Or(goArch[machine], machine)}
}

// build is this program, for hosts of one platform.
type build struct {
	platform
	path, sum string
	content   []byte
	// loader is the dynamic loader that the build needs on a host. A static build needs none.
	loader string
}

func readBuild(path string) (*build, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxBuildBytes) {
		return nil, fmt.Errorf("%s is not a program", path)
	}
	b := &build{path: path}
	if b.content, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	b.sum = fmt.Sprintf("%x", sha256.Sum256(b.content))
	if file, err := elf.NewFile(bytes.NewReader(b.content)); err == nil && file.Section(".interp") != nil {
		loader, err := io.ReadAll(file.Section(".interp").Open())
		b.loader = strings.TrimRight(string(loader), "\x00")
		return b, err
	}
	return b, nil
}

// loadBuilds returns the builds at some paths, and last this process's own.
func loadBuilds(paths []string) (builds []*build, _ error) {
	for _, path := range paths {
		b, err := otherBuild(path)
		if err != nil {
			return nil, fmt.Errorf("--remote-binary: %w", err)
		}
		builds = append(builds, b)
	}
	path, err := process.Self()
	if err != nil {
		return nil, err
	}
	own, err := readBuild(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read this program's own file: %w", err)
	}
	own.platform = platform{runtime.GOOS, runtime.GOARCH}
	return append(builds, own), nil
}

func otherBuild(path string) (*build, error) {
	b, err := readBuild(path)
	if err != nil {
		return nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(b.content))
	if err != nil {
		return nil, fmt.Errorf("%s is not a Go program; if it is an archive, unpack it", path)
	}
	if own := ownBuildInfo(); info.Path != own.Path {
		return nil, fmt.Errorf("%s is the program %s, and this is %s", path, info.Path, own.Path)
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "GOOS":
			b.system = setting.Value
		case "GOARCH":
			b.machine = setting.Value
		}
	}
	if err := CheckVersions(resultfile.VersionOf(info), resultfile.Version()); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return b, nil
}

func ownBuildInfo() *debug.BuildInfo {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info, &debug.BuildInfo{})
}

// CheckVersions refuses a build of other sources, unless either build has no version. It compares only the first
// word, because a release has its commit after its version unless go install has made it.
func CheckVersions(theirs, own string) error {
	their, _, _ := strings.Cut(theirs, " ")
	our, _, _ := strings.Cut(own, " ")
	if their == our || their == resultfile.Unversioned || our == resultfile.Unversioned {
		return nil
	}
	return fmt.Errorf("is version %s, and this program is %s; both must be built from the same sources", theirs, own)
}

// UnfitError says that a host has answered, and can run none of the builds.
type UnfitError struct{ Message string }

func (e *UnfitError) Error() string { return e.Message }

// Architectures returns those of a system's builds. If there is none, the error says how to make one.
func (in *Installer) Architectures(system string) (machines []string, err error) {
	for _, b := range in.builds {
		if b.system == system && !slices.Contains(machines, b.machine) {
			machines = append(machines, b.machine)
		}
	}
	if len(machines) == 0 {
		_, err = buildFor(in.builds, platform{system, "amd64"})
	}
	return machines, err
}

// buildFor picks a host's build. If there is none, the error says how to make one.
func buildFor(builds []*build, host platform) (*build, error) {
	if i := slices.IndexFunc(builds, func(b *build) bool { return b.platform == host }); i >= 0 {
		return builds[i], nil
	}
	var have []string
	for _, b := range builds {
		have = append(have, b.String())
	}
	return nil, &UnfitError{fmt.Sprintf("it is %s, and this program is built for %s; %s",
		host, strings.Join(have, " and "), howToBuild(host))}
}

func howToBuild(p platform) string {
	source := ownBuildInfo().Path
	name := filepath.Base(source) + "-" + p.system + "-" + p.machine
	return fmt.Sprintf("in its sources run `CGO_ENABLED=0 GOOS=%s GOARCH=%s go build -o %s %s`, "+
		"and pass --remote-binary %[3]s", p.system, p.machine, name, source)
}
