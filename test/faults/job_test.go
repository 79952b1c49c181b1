package faults_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testkeys"
)

const (
	anyPort = "127.0.0.1:0"
	// never is a timeout that a test must not depend on, since it is longer than waitLimit.
	never = "1h"
	// shortTimeout is a --worker-timeout that a test can wait for.
	shortTimeout = "2s"
	anyPhase     = `(?m)^(sample|sort):`
)

// data is an input and its stable sort.
type data struct{ input, sorted []byte }

func dataOf(shape testkeys.Shape, layout record.Layout, records int) func() data {
	return sync.OnceValue(func() data {
		input := testkeys.Records(shape, layout, records, 1)
		return data{input, testkeys.StableSort(input, layout)}
	})
}

var (
	// small has few keys, so that any change in the order of equal ones shows.
	small = dataOf(testkeys.ThreeKeys, record.Gensort, 30_000)
	// medium gives each of three workers two partitions.
	medium = dataOf(testkeys.Skewed, record.Gensort, 130_000)
	// large is more than a process with the least memory can sort at once.
	large = dataOf(testkeys.ThreeKeys, record.Gensort, 320_000)
)

// setup describes a job. Zero values mean three workers with even shares of the small data, on QUIC.
type setup struct {
	data      func() data
	shares    []int
	shared    bool
	transport string
	timeout   string
	listen    string
	// state has the master keep a journal.
	state bool
	// These are the flags of the same names.
	compress, key, memory, threads string
	// With shared, these put the input or the output in an object store.
	fromStore, toStore bool
}

func (s setup) String() string {
	if s.shared {
		return "shared," + s.transport
	}
	return "local," + s.transport
}

var everySetup = []setup{
	{transport: "quic"}, {transport: "tcp"}, {shared: true, transport: "quic"}, {shared: true, transport: "tcp"},
	{transport: "tls"},
}

// testJob is a master and its workers. Worker i has in/i/, out/i/ and tmp/i/.
// On shared storage the job has in/ and out/.
type testJob struct {
	setup
	t       *testing.T
	dir     string
	master  *process
	address string
	workers []*process // the latest of each
	// spares are the workers' second --tmp, if any. Such a worker keeps its runs on disk.
	spares map[int]string
	store  *store
	env    []string
	// fromInside starts the master in the job's directory, with relative paths.
	fromInside bool
}

func newJob(t *testing.T, s setup) *testJob {
	if s.data == nil {
		s.data = small
	}
	if s.shares == nil {
		s.shares = []int{1, 1, 1}
	}
	s.transport = cmp.Or(s.transport, "quic")
	s.timeout = cmp.Or(s.timeout, never)
	s.listen = cmp.Or(s.listen, anyPort)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	j := &testJob{setup: s, t: t, dir: dir, workers: make([]*process, len(s.shares)), spares: map[int]string{}}
	if s.fromStore || s.toStore {
		j.store = startStore(t)
		j.env = j.store.env
	}
	rest, sharesLeft := s.data().input, 0
	for _, share := range s.shares {
		sharesLeft += share
	}
	for i, share := range s.shares {
		size := len(rest) / record.Gensort.Size * share / max(sharesLeft, 1) * record.Gensort.Size
		writeFile(t, filepath.Join(j.path("in", i), "data"), rest[:size])
		if s.fromStore {
			j.store.Put(fmt.Sprintf("in/%d/data", i), rest[:size])
		}
		rest = rest[size:]
		sharesLeft -= share
	}
	return j
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o777))
	check(t, os.WriteFile(path, content, 0o666))
}

func (j *testJob) path(kind string, worker int) string {
	return filepath.Join(j.dir, kind, strconv.Itoa(worker))
}

// tmp returns a worker's --tmp, which it creates, since dsort does not.
func (j *testJob) tmp(worker int) string {
	dir := j.path("tmp", worker)
	check(j.t, os.MkdirAll(dir, 0o777))
	return dir
}

func (j *testJob) stateDir() string { return filepath.Join(j.dir, "state") }

// place returns the prefix of the job's shared input or output.
func (j *testJob) place(inStore bool) string {
	if inStore {
		return bucket
	}
	return j.dir + "/"
}

func (j *testJob) masterArgs(flags ...string) []string {
	args := []string{
		"master", strconv.Itoa(len(j.shares)), "--listen", j.listen, "--transport", j.transport, "--validate",
		"--worker-timeout", j.timeout, "--join-timeout", never, "--json", filepath.Join(j.dir, "result.json"),
	}
	if j.shared {
		args = append(args, "--input", j.place(j.fromStore)+"in", "--output", j.place(j.toStore)+"out")
	}
	if j.compress != "" {
		args = append(args, "--compress", j.compress)
	}
	if j.key != "" {
		args = append(args, "--key", j.key)
	}
	if j.state {
		args = append(args, "--state", j.stateDir())
	}
	return append(args, flags...)
}

func (j *testJob) startMaster(flags ...string) {
	command := append([]string{dsort}, j.masterArgs(flags...)...)
	if j.fromInside {
		for i, word := range command {
			command[i] = strings.TrimPrefix(word, j.dir+"/")
		}
		command = append([]string{"sh", "-c", `cd "$0" && exec "$@"`, j.dir}, command...)
	}
	j.master = start(j.t, j.env, command[0], command[1:]...)
	if !j.master.until("its address", func() bool { return j.master.stdout.count(`\n`) > 0 }) {
		j.t.Fatal("the master gave no address")
	}
	j.address, _, _ = strings.Cut(j.master.stdout.String(), "\n")
}

func (j *testJob) workerArgs(i int) []string {
	args := []string{
		"worker", j.address, "--listen", j.listen, "--tmp", j.tmp(i),
		"--memory", cmp.Or(j.memory, "64MB"), "--threads", cmp.Or(j.threads, "2"),
	}
	if !j.shared {
		args = append(args, "-I", j.path("in", i), "-O", j.path("out", i))
	}
	return args
}

func (j *testJob) startWorker(i int, flags ...string) *process {
	if j.spares[i] != "" {
		return j.startTrapped(i, trap{})
	}
	j.workers[i] = start(j.t, j.env, dsort, append(j.workerArgs(i), flags...)...)
	return j.workers[i]
}

func (j *testJob) startTrapped(i int, t trap) *process {
	w := trappedWorker{trap: t, Master: j.address, Tmp: []string{j.tmp(i)}}
	if !j.shared {
		w.Inputs = []string{j.path("in", i)}
		w.Outputs = []string{j.path("out", i)}
	}
	if spare := j.spares[i]; spare != "" {
		w.Tmp = append(w.Tmp, spare)
		w.RunsOnDisk = true
	}
	spec, err := json.Marshal(w)
	check(j.t, err)
	self, err := os.Executable()
	check(j.t, err)
	j.workers[i] = start(j.t, append([]string{trapEnv + "=" + string(spec)}, j.env...), self)
	return j.workers[i]
}

// startRest starts the workers that have not been started yet.
func (j *testJob) startRest() {
	for i, w := range j.workers {
		if w == nil {
			j.startWorker(i)
		}
	}
}

// startHeld starts the job, and returns worker 0 once it is held at an operation.
func (j *testJob) startHeld(at string, masterFlags ...string) *process {
	j.t.Helper()
	j.startMaster(masterFlags...)
	held := j.startTrapped(0, trap{At: at})
	j.startRest()
	held.await(sprung, 1)
	return held
}

// wipe takes a dead worker's disks away.
func (j *testJob) wipe(i int, kinds ...string) {
	for _, kind := range kinds {
		if kind != "out" || !j.shared {
			check(j.t, os.RemoveAll(j.path(kind, i)))
		}
	}
}

// everyoneSucceeds waits for the job, and checks its output and that no scratch is left.
func (j *testJob) everyoneSucceeds() resultfile.Trial {
	j.t.Helper()
	j.master.succeeds()
	for _, w := range j.workers {
		w.succeeds()
	}
	j.holdsNothing("tmp")
	j.holdsNothing("state")
	return j.checkOutput()
}

// everyoneFails waits for the job to fail with a cause, and checks that nothing is left.
func (j *testJob) everyoneFails(cause ...string) {
	j.t.Helper()
	j.master.fails(cause...)
	for _, w := range j.workers {
		w.fails()
	}
	j.holdsNothing("tmp")
	j.holdsNothing("out")
	if j.trial().Error == nil {
		j.t.Error("the result file has no error")
	}
}

// removeMarker removes the one marker that a directory must have.
func (j *testJob) removeMarker(dir string) {
	j.t.Helper()
	markers := glob(j.t, dir, input.UnfinishedMarker+"*")
	if len(markers) != 1 {
		j.t.Fatalf("%s has the markers %q", dir, markers)
	}
	check(j.t, os.Remove(markers[0]))
}

func (j *testJob) holdsNothing(kind string) {
	j.t.Helper()
	if left := contents(j.t, filepath.Join(j.dir, kind)); len(left) > 0 {
		j.t.Errorf("left behind: %q", left)
	}
}

// contents lists the files and hidden directories under dir, which need not exist, in order.
func contents(t *testing.T, dir string) (paths []string) {
	t.Helper()
	if _, err := os.Stat(dir); os.IsNotExist(err) {
		return nil
	}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (!entry.IsDir() || entry.Name()[0] == '.') {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// readPartitions joins the partitions under dir, and fails if it holds anything else or has a gap.
func readPartitions(t *testing.T, dir string) (all []byte) {
	t.Helper()
	for i, path := range contents(t, dir) {
		if want := fmt.Sprintf("partition.%06d", i); filepath.Base(path) != want {
			t.Fatalf("found %s instead of %s", path, want)
		}
		all = append(all, readFile(t, path)...)
	}
	return all
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func (j *testJob) outputIsRight() bool {
	j.t.Helper()
	if j.toStore {
		_, output := j.store.Objects("out/")
		return bytes.Equal(output, j.data().sorted)
	}
	return bytes.Equal(readPartitions(j.t, filepath.Join(j.dir, "out")), j.data().sorted)
}

func (j *testJob) checkOutput() resultfile.Trial {
	j.t.Helper()
	if !j.outputIsRight() {
		j.t.Error("the output is not the stable sort of the input")
	}
	trial := j.trial()
	if trial.Valid == nil || !*trial.Valid {
		j.t.Error("the result file does not call the output valid")
	}
	return trial
}

func (j *testJob) trial() resultfile.Trial {
	j.t.Helper()
	text := readFile(j.t, filepath.Join(j.dir, "result.json"))
	if bytes.Contains(text, []byte(token)) {
		j.t.Error("the result file shows the token")
	}
	var file resultfile.File
	check(j.t, json.Unmarshal(text, &file))
	return file.Trials[0]
}

// finishedTwice returns the tasks that one worker finished more than once, without a restart in between.
func finishedTwice(trial resultfile.Trial) (again []resultfile.Task) {
	for i, task := range trial.Tasks {
		same := func(other resultfile.Task) bool {
			return other.Outcome == resultfile.Done && other.Phase == task.Phase && other.Index == task.Index &&
				other.Worker == task.Worker
		}
		if same(task) && trial.Workers[task.Worker].Restarts == 0 && slices.ContainsFunc(trial.Tasks[:i], same) {
			again = append(again, task)
		}
	}
	return again
}
