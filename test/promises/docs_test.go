package promises

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	// A command starts a line, perhaps after a prompt. A synopsis has brackets around flags.
	command  = regexp.MustCompile(`(?m)^(?:\w*\$ )?((?:dsort|zcat|cat|ln|\./gensort) .*?)(?: +# .*)?$`)
	synopsis = regexp.MustCompile(`\[-`)
	// needsMore are the commands that need other hosts, devices or programs, take minutes, or show a failure.
	needsMore = regexp.MustCompile(
		`--hosts|--slurm|--kube|s3://|--power-command| ssh |dsort (master|worker|probe)|nvme9|/mysort `)
	dataSize = regexp.MustCompile(`(--size|dsort gen.*?) \d+[MGT]B`)
)

// fixtures makes the files that the examples name.
const fixtures = `
	mkdir -p books old-letters logs data mnt/a mnt/b disk1 disk2 nightly
	echo 'to be or not to be' | tee books/a old-letters/a notes.txt | gzip >logs/a.gz; : >dump.zst
	for file in data/a mnt/a/in mnt/b/in plain; do dsort gen 1000 $file; done
	gzip <plain >in.gz; dsort gen --record-size 32 1000 trades
	dsort sort -q plain -o data-out; dsort validate -q --records 0 -o second.sum /dev/null
	ln -s "$(command -v dsort)" dsort-old
	dsort bench --size 2MB --trials 4 --json run.json
	for name in old new quic tcp probe-a probe-b nightly/{1,2,3}; do cp run.json $name.json; done`

// shrink gives a command data that takes no time, and paths in its own directory. At that size a gate sees only noise.
func shrink(line string) string {
	if strings.HasPrefix(line, "dsort plan") {
		// Plan refuses a run that other programs disturbed, as other tests do.
		return strings.Replace(line, "run.json", "undisturbed.json", 1)
	}
	line = dataSize.ReplaceAllString(line, "$1 2MB")
	if strings.HasPrefix(line, "dsort bench") && !strings.Contains(line, "--size") {
		line += " --size 2MB"
	}
	if strings.Contains(line, "--against") {
		line += " --trials 4 --threshold 10000"
	} else if strings.HasPrefix(line, "dsort bench") && !strings.Contains(line, "--cold") {
		line += " --no-probe"
	}
	return strings.NewReplacer(" /mnt/", " mnt/", " /disk", " disk", " /data/out", " data-out").Replace(line)
}

// Every example's flags must exist. Those that need no cluster are run too, each block by itself.
func TestExamplesInTheDocs(t *testing.T) {
	bin, given := t.TempDir(), t.TempDir()
	goTool(t, "build", "-o", bin, "./cmd/dsort")
	shell := func(t *testing.T, dir, script string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "bash", "-eo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + dir}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s\n%v: %s", script, err, output)
		}
	}
	if !testing.Short() {
		shell(t, given, fixtures)
		shell(t, "testdata/results", "cp bench.json "+given+"/undisturbed.json")
	}
	pages, _ := filepath.Glob("../../docs/*.md")
	ran := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range fenced.FindAllStringSubmatch(string(text), -1) {
			if !slices.Contains([]string{"", "sh", "console"}, block[1]) {
				continue
			}
			var parsed, runnable []string
			for _, found := range command.FindAllStringSubmatch(block[2], -1) {
				line := found[1]
				if synopsis.MatchString(line) {
					continue
				}
				if first, _, _ := strings.Cut(line, " | "); strings.HasPrefix(first, "dsort ") {
					parsed = append(parsed, first+" --help")
				}
				// An example with a checksum is about that very data.
				if !needsMore.MatchString(line) && strings.Contains(block[2], "--checksum") {
					runnable = append(runnable, line)
				} else if !needsMore.MatchString(line) {
					runnable = append(runnable, shrink(line))
				}
			}
			shell(t, t.TempDir(), strings.Join(parsed, "\n"))
			ran += len(parsed)
			// A command that is shown being killed would here succeed, and then refuse to run again.
			if len(runnable) > 0 && !testing.Short() && !strings.Contains(block[2], "Killed") {
				shell(t, t.TempDir(), "cp -a "+given+"/. .\n"+strings.Join(runnable, "\n"))
			}
		}
	}
	if ran < 50 {
		t.Errorf("only %d examples were found", ran)
	}
}
