package faults_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/mrjob"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/progress"
	"github.com/dsort/dsort/test/testkeys"
)

// A killed process loses nothing that it has written, and a power cut does. Here a job runs in a copy of this test
// binary, on a file layer that remembers only what was synced. At a chosen operation that is saved, and the process
// ends. The test then makes the files what the layer remembered.

const powerEnv = "DSORT_TEST_POWER"

// poweredJob is a job in one process, in the working directory.
type poweredJob struct {
	Kind string // "file", "partitions" or "wc"
	// CutAt is the number of the sync or the rename that the power does not reach, or zero.
	CutAt int
	// CutOn, if set, is a pattern for that operation and its path.
	CutOn string
	Force bool
}

// durable is what would outlast a power cut: the names in each directory and the bytes of each file, as last synced.
type durable struct {
	Names map[string]map[string]uint64 // inodes, by directory and name
	Bytes map[uint64][]byte
	// Stats are as they were at the cut, which makes the bytes that are lost hardest to notice.
	Stats map[uint64]fileStat
}

type fileStat struct {
	IsDir   bool
	Size    int64
	ModTime time.Time
}

type fileLayer struct {
	mu sync.Mutex
	durable
	left  int
	cutOn *regexp.Regexp
	// open keeps the files' inodes from being used again.
	open map[uint64]*os.File
}

func (l *fileLayer) see(path string) uint64 {
	f, err := os.Open(path)
	if err != nil {
		return 0
	}
	info, _ := f.Stat()
	inode := info.Sys().(*syscall.Stat_t).Ino
	if l.open[inode] == nil {
		l.open[inode] = f
	}
	return inode
}

func (l *fileLayer) fault(op, path string) error {
	if op != "sync" && op != "sync directory" && op != "rename" {
		return nil
	}
	// Whatever does not wait for a sync gets ahead of it.
	time.Sleep(2 * time.Millisecond)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left--
	if l.left == 0 || l.cutOn != nil && l.cutOn.MatchString(op+" "+path) {
		l.cut()
	}
	l.remember(op, path)
	return nil
}

func (l *fileLayer) remember(op, path string) {
	path, _ = filepath.Abs(path)
	switch op {
	case "sync":
		l.Bytes[l.see(path)], _ = os.ReadFile(path)
	case "sync directory":
		entries, _ := os.ReadDir(path)
		l.Names[path] = map[string]uint64{}
		for _, entry := range entries {
			if inode := l.see(filepath.Join(path, entry.Name())); inode != 0 {
				l.Names[path][entry.Name()] = inode
			}
		}
	}
}

func (l *fileLayer) cut() {
	for inode, f := range l.open {
		info, _ := f.Stat()
		l.Stats[inode] = fileStat{info.IsDir(), info.Size(), info.ModTime()}
	}
	if gob.NewEncoder(os.Stdout).Encode(l.durable) == nil {
		os.Exit(cutCode)
	}
	os.Exit(1)
}

const cutCode = 9

func runUntilPowerCut(spec string) int {
	return cli.Execute(&cobra.Command{Use: "dsort", RunE: func(cmd *cobra.Command, _ []string) error {
		var p poweredJob
		if err := json.Unmarshal([]byte(spec), &p); err != nil {
			return err
		}
		layer := &fileLayer{left: p.CutAt, open: map[uint64]*os.File{}, durable: durable{
			Names: map[string]map[string]uint64{}, Bytes: map[uint64][]byte{}, Stats: map[uint64]fileStat{},
		}}
		if p.CutOn != "" {
			layer.cutOn = regexp.MustCompile(p.CutOn)
		}
		// What is there at the start has outlasted a cut already.
		err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !strings.HasPrefix(path, "in") {
				op := "sync"
				if entry.IsDir() {
					op = "sync directory"
				}
				layer.remember(op, path)
			}
			return err
		})
		if err != nil {
			return err
		}
		return p.run(cmd.Context(), layer.fault)
	}}, []string{})
}

func (p poweredJob) run(ctx context.Context, fault faultFunc) error {
	state, err := journal.Open(ctx,
		journal.Options{Dir: "state", Timeout: waitLimit, StallTimeout: waitLimit, Fault: fault})
	if err != nil {
		return err
	}
	config := master.Config{Observer: progress.Lines(os.Stderr), Journal: state, Fault: fault, Force: p.Force}
	own := worker.Config{Memory: mem.MinBudget, Threads: 2, DefaultTmp: "tmp", Fault: fault}
	if p.Kind == "wc" {
		config.Planner = mrjob.NewPlanner(mrjob.WordCount, mrjob.Options{Reducers: 4})
		config.Inputs = []string{"in"}
		config.Output = "out"
		_, err = local.Run(ctx, config, own)
	} else {
		output := map[string]string{"file": "out/sorted", "partitions": "out/"}[p.Kind]
		alone := local.Sort{
			Options: sortjob.Options{Layout: record.Gensort},
			Inputs:  []string{"in"}, Output: output, Job: config, Worker: own,
		}
		_, err = alone.Run(ctx)
	}
	if err == nil {
		note(finished)
	}
	return errors.Join(err, state.Close())
}

const finished = "the job has succeeded"

// restore makes a directory hold what the disk remembers of it.
func (d durable) restore(t *testing.T, dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "in" {
			check(t, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	for name, inode := range d.Names[dir] {
		switch path, stat := filepath.Join(dir, name), d.Stats[inode]; {
		case name == "in":
		case stat.IsDir:
			check(t, os.Mkdir(path, 0o777))
			d.restore(t, path)
		default:
			check(t, os.WriteFile(path, d.Bytes[inode], 0o666))
			check(t, os.Truncate(path, stat.Size))
			check(t, os.Chtimes(path, time.Time{}, stat.ModTime))
		}
	}
}

func (p poweredJob) start(t *testing.T, dir string) *process {
	spec, err := json.Marshal(p)
	check(t, err)
	self, err := os.Executable()
	check(t, err)
	return start(t, []string{powerEnv + "=" + string(spec)}, "sh", "-c", `cd "$1" && exec "$0"`, self, dir)
}

// outputOf returns the output's files by name, with their times and their bytes.
func outputOf(t *testing.T, dir string) (times map[string]time.Time, all []byte) {
	times = map[string]time.Time{}
	for _, path := range glob(t, dir, "out/[a-z]*") {
		info, err := os.Stat(path)
		check(t, err)
		times[path] = info.ModTime()
		all = append(all, readFile(t, path)...)
	}
	return times, all
}

func TestPowerIsCutAtEachSync(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"file", "partitions", "wc"} {
		t.Run(kind, func(t *testing.T) {
			longIf(t, kind != "partitions")
			t.Parallel()
			j := newJob(t, setup{data: dataOf(testkeys.ThreeKeys, record.Gensort, 45_000), shares: []int{1}})
			want := j.data().sorted
			if kind == "wc" {
				writeFile(t, filepath.Join(j.path("in", 0), "data"),
					[]byte("one two two three three three a b c d e f g"))
				poweredJob{Kind: kind}.start(t, j.dir).succeeds()
				_, want = outputOf(t, j.dir)
			}
			mostKept, step := 0, 1
			if testing.Short() {
				step = 3
			}
			for cut, done := 1, false; !done && !t.Failed(); cut += step {
				durable{}.restore(t, j.dir)
				var kept int
				kept, done = j.cutAndResume(poweredJob{Kind: kind, CutAt: cut}, want)
				mostKept = max(mostKept, kept)
				if _, got := outputOf(t, j.dir); !bytes.Equal(got, want) || len(glob(t, j.dir, "out/.*")) > 0 && !done {
					t.Errorf("cut %d: the output is wrong, or has more: %q", cut, glob(t, j.dir, "out/*"))
				}
			}
			if mostKept < 2 {
				t.Errorf("no more than %d partitions outlasted a cut", mostKept)
			}
		})
	}
}

// cutPower runs a job, and leaves its files as the cut has. It reports false if the job was over before.
func (j *testJob) cutPower(job poweredJob) (unfinished bool) {
	t, first := j.t, job.start(j.t, j.dir)
	switch code := first.wait(); {
	case code == 0:
		return false
	case code != cutCode:
		t.Fatalf("cut %d: exit code %d", job.CutAt, code)
	}
	var left durable
	check(t, gob.NewDecoder(strings.NewReader(first.stdout.String())).Decode(&left))
	left.restore(t, j.dir)
	return first.stderr.count(finished) == 0 || len(glob(t, j.dir, "state/*")) > 0
}

// cutAndResume returns how many partitions the journal had after the cut, and whether the job was over before.
func (j *testJob) cutAndResume(job poweredJob, want []byte) (kept int, done bool) {
	t := j.t
	if !j.cutPower(job) {
		return 0, true
	}
	before, visible := outputOf(t, j.dir)
	if len(before) > 0 && !bytes.Equal(visible, want) && len(glob(t, j.dir, "out/.dsort-unfinished*")) == 0 {
		t.Errorf("cut %d: a part of the output has no marker", job.CutAt)
	}
	second := poweredJob{Kind: job.Kind}.start(t, j.dir)
	second.succeeds()
	after, _ := outputOf(t, j.dir)
	for path, was := range before {
		if !after[path].Equal(was) {
			t.Errorf("cut %d: %s was made again", job.CutAt, path)
		}
	}
	j.holdsNothing("state")
	found := regexp.MustCompile(`has committed (\d+) partition`).FindStringSubmatch(second.stderr.String())
	if found != nil {
		kept, _ = strconv.Atoi(found[1])
	}
	return kept, false
}
