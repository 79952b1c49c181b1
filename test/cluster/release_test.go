//go:build linux && cluster

package cluster

import (
	"debug/elf"
	"debug/macho"
	"errors"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/dsort/dsort/test/testhosts"
)

// released returns the file that make release has built, of those that match a pattern.
func released(t *testing.T, pattern string) string {
	t.Helper()
	dist, err := filepath.Abs("../../dist")
	must(t, err)
	found, _ := filepath.Glob(filepath.Join(dist, pattern))
	if len(found) != 1 {
		t.Fatalf("dist/%s matches %q; run make release", pattern, found)
	}
	return found[0]
}

func TestReleaseIsWhole(t *testing.T) {
	t.Parallel()
	check := exec.Command("sha256sum", "--check", "checksums.txt")
	check.Dir = filepath.Dir(released(t, "checksums.txt"))
	checked, err := check.Output()
	must(t, err)
	for _, arch := range []string{"amd64", "arm64"} {
		for _, end := range strings.Fields("linux_*.deb linux_*.rpm linux_*.image.tar linux_*.tar.gz darwin_*.tar.gz") {
			wantText(t, string(checked), strings.Replace(end, "*", arch, 1)+": OK")
		}
		program, err := elf.Open(released(t, "linux_linux_"+arch+"*/dsort"))
		must(t, err)
		if program.Section(".interp") != nil {
			t.Errorf("the program for %s is not static", arch)
		}
		forMacs, err := macho.Open(released(t, "macos_darwin_"+arch+"*/dsort"))
		must(t, err)
		must(t, errors.Join(program.Close(), forMacs.Close()))
	}
}

func TestPackagesInstallAndRun(t *testing.T) {
	t.Parallel()
	commit, err := exec.Command("git", "rev-parse", "--short=12", "HEAD").Output()
	must(t, err)
	for format, c := range map[string]struct{ install, remove string }{
		"deb": {`dpkg --path-include='*' --no-triggers -i "$1"`, "dpkg --no-triggers -P dsort"},
		"rpm": {`rpm --dbpath /run/db --force-debian --nodeps -i "$1"`, "rpm --dbpath /run/db --force-debian -e dsort"},
	} {
		h := newCluster(t, testhosts.Options{Hosts: 1}).Hosts[0]
		// Only this host sees what is installed. It has a valsort of its own.
		must(t, h.Script(`
			for dir in /usr /var; do
				mkdir -p "/run/upper$dir" "/run/work$dir"
				mount -t overlay -o "lowerdir=$dir,upperdir=/run/upper$dir,workdir=/run/work$dir" overlay "$dir"
			done
			rm -f /usr/bin/gensort /usr/bin/valsort /usr/local/bin/gensort; echo own >/usr/bin/valsort
			`+c.install, released(t, "*_"+runtime.GOARCH+"."+format)))
		p := start(t, h, nil, "sh", "-ec", `
			/usr/bin/dsort version; /usr/bin/dsort bench --size 20MB --no-probe
			/usr/bin/gensort 1 one; /usr/lib/dsort/valsort one
			zcat /usr/share/man/man1/dsort-bench.1.gz
			cat /usr/share/bash-completion/completions/dsort /usr/share/fish/*/dsort.fish /usr/share/zsh/*/_dsort`)
		p.wantExit(0)
		wantText(t, p.stdout.String(), strings.TrimSpace(string(commit)), "valid", "kube-volume", "node[01-40]",
			"bash completion", "fish completion", "#compdef dsort")
		must(t, h.Script(c.remove+`
			[ ! -e /usr/bin/dsort ]; [ ! -L /usr/bin/gensort ]; grep -qx own /usr/bin/valsort`))
	}
}

func TestWorkflowsAreWellFormed(t *testing.T) {
	t.Parallel()
	lint := exec.Command("actionlint", "../../.github/workflows/ci.yml", "../../examples/github/gate.yml")
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}
