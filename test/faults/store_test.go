package faults_test

import (
	"bytes"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/teststore"
)

const bucket = "s3://" + teststore.Bucket + "/"

// store is a stand-in for S3 on loopback.
type store struct {
	teststore.Server
	t      *testing.T
	env    []string
	dir    string
	faults *teststore.Faults
	// before, if set, sees each request first.
	before atomic.Pointer[func(*http.Request)]
	// lacks, if set, says which requests the store does not implement.
	lacks         atomic.Pointer[func(*http.Request) bool]
	input, sorted []byte
}

// startStore starts one that is empty.
func startStore(t *testing.T) *store {
	s := &store{t: t, dir: t.TempDir()}
	s.faults = &teststore.Faults{Server: &s.Server}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := s.before.Load(); before != nil {
			(*before)(r)
		}
		if lacks := s.lacks.Load(); lacks != nil && (*lacks)(r) {
			teststore.Refuse(w, http.StatusNotImplemented, "NotImplemented")
			return
		}
		s.faults.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.env = append(teststore.Environment(server.URL), "TMPDIR="+s.dir)
	return s
}

// newStore starts one with an input under in/, for a test that runs beside others.
func newStore(t *testing.T, records int) *store {
	t.Parallel()
	s := startStore(t)
	s.input = make([]byte, records*gensort.RecordSize)
	// Few keys, so that only a stable sort of the objects in their order gives these bytes.
	check(t, gensort.Fill(s.input, gensort.Few, gensort.Number{}))
	all := slices.Collect(slices.Chunk(s.input, gensort.RecordSize))
	slices.SortStableFunc(all, func(a, b []byte) int { return bytes.Compare(a[:10], b[:10]) })
	s.sorted = slices.Concat(all...)
	third := records / 3 * gensort.RecordSize
	s.Put("in/a b+c", s.input[:third])
	s.Put("in/d/", nil)
	s.Put("in/d/%20é", s.input[third:])
	s.Put("in/_SUCCESS", []byte("no record"))
	s.Put("input", []byte("no record"))
	return s
}

func (s *store) start(args ...string) *process {
	s.t.Helper()
	p := start(s.t, s.env, dsort, args...)
	s.t.Cleanup(func() {
		if p.stderr.count(teststore.Secret)+p.stdout.count(teststore.Secret) > 0 {
			s.t.Errorf("%q has shown the secret", args)
		}
	})
	return p
}

func (s *store) sort(flags ...string) *process {
	s.t.Helper()
	return s.start(append([]string{"sort", bucket + "in", "--memory=64MB", "--json", s.path("result")}, flags...)...)
}

func (s *store) path(name string) string { return filepath.Join(s.dir, name) }

func (s *store) trial() resultfile.Trial {
	s.t.Helper()
	file, err := resultfile.Read(s.path("result"), nil)
	check(s.t, err)
	return file.Trials[0]
}

// want checks the data under a prefix, and that no upload is left.
func (s *store) want(prefix string, data []byte) {
	s.t.Helper()
	if keys, got := s.Objects(prefix); !bytes.Equal(got, data) || data == nil && len(keys) > 0 || s.Uploads() > 0 {
		s.t.Fatalf("%q have %d bytes that are not the %d expected, or %d uploads are left",
			keys, len(got), len(data), s.Uploads())
	}
}

// holdAt lets so many requests of a kind pass, and holds the next until its client has left. Its result tells when.
func (s *store) holdAt(method, query string, passed int64) <-chan struct{} {
	return s.holdIf(passed, func(r *http.Request) bool {
		return r.Method == method && r.URL.Query().Has(query) && !isProbe(r)
	})
}

// isProbe tells the requests by which a job tries the store from those that write its output.
func isProbe(r *http.Request) bool { return strings.Contains(r.URL.Path, "probe-") }

func (s *store) holdIf(passed int64, matches func(*http.Request) bool) <-chan struct{} {
	reached := make(chan struct{})
	var seen atomic.Int64
	s.before.Store(new(func(r *http.Request) {
		if matches(r) && seen.Add(1) == passed+1 {
			close(reached)
			teststore.Hold(r)
		}
	}))
	return reached
}

func (p *process) reaches(point <-chan struct{}) {
	p.t.Helper()
	select {
	case <-point:
	case <-p.exited:
		p.t.Fatalf("%v has exited too early", p.cmd.Args[1:])
	}
}

func TestStoreTakesThePlaceOfFiles(t *testing.T) {
	s := newStore(t, 130_000)
	s.Put("out/notes", nil)
	s.sort("-o", bucket+"out", "--validate").succeeds()
	s.want("out/", s.sorted)
	const probeBytes = 27
	if trial := s.trial(); trial.Store.Written != trial.Bytes+probeBytes || trial.Store.Retries > 0 ||
		!trial.Settings.InStore {
		t.Errorf("the store's counts are %+v", trial.Store)
	}
	s.sort("-o", bucket+"out/").fails("partition.000000 is left from an earlier job")
	s.Put("out/partition.000099", s.input[:100])
	s.sort("-O", bucket+"out", "--force").succeeds()
	s.want("out/", s.sorted)
	if keys, _ := s.Objects("out/notes"); len(keys) != 1 {
		t.Error("--force has removed another object")
	}

	s.sort("-o", bucket+"one", "--validate").succeeds()
	s.want("one", s.sorted)
	s.sort("-o", bucket+"one").fails("exists already")
	s.sort("-o", s.path("file")).succeeds()
	if got, err := os.ReadFile(s.path("file")); !bytes.Equal(got, s.sorted) {
		t.Errorf("the file differs: %v", err)
	}
	s.start("sort", s.path("file"), "-o", bucket+"again/").succeeds()
	s.want("again/", s.sorted)

	s.start("gen", "--data=few", "130000", bucket+"made").succeeds()
	s.want("made", s.input)
	s.start("gen", "--data=few", "--files=3", "130000", bucket+"parts").succeeds()
	s.want("parts/", s.input)
	s.start("gen", "--files=3", "10", bucket+"parts").fails("is not empty")
	s.start("validate", "--records=130000", bucket+"out").succeeds()
	if s.start("validate", bucket+"parts").wait() != 1 {
		t.Error("records out of order are valid")
	}
}

func TestPrefixPastAThousandKeys(t *testing.T) {
	s := newStore(t, 1100)
	for i, record := range slices.Collect(slices.Chunk(s.input, gensort.RecordSize)) {
		s.Put(fmt.Sprintf("many/%04d", i), record)
	}
	s.start("sort", bucket+"many/", "-o", bucket+"out/").succeeds()
	s.want("out/", s.sorted)
}

func TestStoreRefusalsAreOneLine(t *testing.T) {
	s := newStore(t, 30)
	s.Put("torn", make([]byte, 150))
	s.Put("both", s.input)
	s.Put("both/x", s.input)
	for _, c := range []struct{ in, out, variable, want string }{
		{bucket + "in", bucket + "out/", "AWS_ACCESS_KEY_ID=other", "InvalidAccessKeyId; check AWS_ACCESS_KEY_ID"},
		{bucket + "in", bucket + "out/", "AWS_ACCESS_KEY_ID=", "no credentials"},
		{"s3://none/in", bucket + "out/", "", "NoSuchBucket"},
		{"s3://" + teststore.Elsewhere, bucket + "out/", "", "set AWS_REGION=eu-west-1"},
		{bucket + "in", "s3://" + teststore.ReadOnly + "/out/", "", "cannot write .*AccessDenied"},
		{bucket + "in", "s3://" + teststore.ReadOnly + "/one", "", "cannot write .*AccessDenied"},
		{bucket + "i", bucket + "out/", "", "no object has that key"},
		{bucket + "in", bucket + "in/d/out/", "", "lies inside, input"},
		{bucket + "torn", bucket + "out/", "", "remainder of 50"},
		{bucket + "both", bucket + "out/", "", "is an object, and has others under it"},
		{"s3://", bucket + "out/", "", "names no bucket"},
	} {
		p := start(t, append(s.env, c.variable), dsort, "sort", c.in, "-o", c.out)
		p.fails(c.want)
		if lines := p.stderr.count(`(?m)^[^s]`); lines > 1 { // but for the names that are skipped
			t.Errorf("%s to %s: %s", c.in, c.out, &p.stderr)
		}
	}
	if p := s.sort("-o", bucket+"out/", "--tmp", bucket+"tmp"); p.wait() != 2 {
		t.Error("runs may go to the store")
	}
	s.want("out", nil)
}

func TestFailingRequestsAreTriedAgainAndCounted(t *testing.T) {
	s := newStore(t, 250_000)
	s.faults.Fail(0.15,
		teststore.SlowDown, teststore.InternalError, teststore.Reset, teststore.LostAnswer, teststore.ShortBody,
		teststore.StalledBody,
	)
	p := s.sort("-o", bucket+"out/", "--stall-timeout=8s")
	p.succeeds()
	s.want("out/", s.sorted)
	if trial := s.trial(); trial.Store.Retries < int64(s.faults.Count())/2 || s.faults.Count() < 6 ||
		trial.Retries > 0 {
		t.Errorf("%d faults, and the counts %+v", s.faults.Count(), trial.Store)
	}
	if p.stdout.count(`Store: .* of them retries`) != 1 {
		t.Errorf("the report is %s", &p.stdout)
	}
}

func TestObjectThatChangesFailsTheJob(t *testing.T) {
	s := newStore(t, 30_000)
	var reads atomic.Int64
	s.before.Store(new(func(r *http.Request) {
		if r.Header.Get("Range") != "" && reads.Add(1) == 10 {
			s.Put("in/d/%20é", s.sorted[len(s.input)/3:])
		}
	}))
	s.sort("-o", bucket+"out/").fails("input s3://bucket/in/d/%20é changed during the job")
	s.want("out", nil)
}

func TestEndedJobLeavesNoUpload(t *testing.T) {
	s := newStore(t, 60_000)
	for _, out := range []string{"out/", "one"} {
		held, p := s.holdAt(http.MethodPut, "partNumber", 0), s.sort("-o", bucket+out)
		p.reaches(held)
		p.signal(syscall.SIGINT)
		p.fails()
		s.want(out, nil)

		held = s.holdAt(http.MethodPut, "partNumber", 0)
		p = s.sort("-o", bucket+out)
		p.reaches(held)
		p.kill()
		if s.Uploads() == 0 {
			t.Fatal("the killed job has left nothing to clear")
		}
		s.sort("-o", bucket+out, "--force").succeeds()
		s.want(out, s.sorted)
	}
}

func TestKilledWorkerAndMasterRecoverInAStore(t *testing.T) {
	s := newStore(t, 130_000)
	args := []string{
		"master", "2", "--listen=127.0.0.1:0", "--input", bucket + "in", "--output", bucket + "out", "--validate",
		"--state", s.path("state"), "--worker-timeout=5s",
	}
	// The commit is held after its grant.
	master, held := s.start(args...), s.holdAt(http.MethodPost, "uploadId", 2)
	master.until("its address", func() bool { return master.stdout.count("\n") > 0 })
	address, _, _ := strings.Cut(master.stdout.String(), "\n")
	worker := func() *process { return s.start("worker", address, "--memory=100MB") }
	workers := []*process{worker(), worker()}
	master.reaches(held)
	for _, p := range append(workers, master) {
		p.kill()
	}
	kept, _ := s.Objects("out/partition.")
	var rewritten atomic.Int64
	s.before.Store(new(func(r *http.Request) {
		if r.Method == http.MethodPut && slices.Contains(kept, strings.TrimPrefix(r.URL.Path, "/bucket/")) {
			rewritten.Add(1)
		}
	}))
	for _, p := range []*process{s.start(args...), worker(), worker()} {
		p.succeeds()
	}
	s.want("out/", s.sorted)
	if len(kept) == 0 || rewritten.Load() > 0 {
		t.Errorf("%q were committed, and %d parts of them written again", kept, rewritten.Load())
	}
}

func TestBenchAndMapReduceInAStore(t *testing.T) {
	s := newStore(t, 0)
	s.Put("bench/other", []byte("stays"))
	p := s.start("bench", "--store", bucket+"bench", "--size=12MB", "--no-probe", "--rules", "--dir", s.dir,
		"--price-per-1000-gets=0", "--price-per-1000-puts=2", "--json", s.path("result"))
	p.succeeds()
	s.want("bench/", []byte("stays"))
	trial := s.trial()
	if want := 2 * float64(trial.Store.Puts) / 1000 / 12e-6; want == 0 || math.Abs(trial.CostPerTB/want-1) > 1e-9 {
		t.Errorf("a TB costs %v, want %v:\n%s", trial.CostPerTB, want, &p.stdout)
	}

	s.Put("books/a b", bytes.Repeat([]byte("to be or\nnot to be\n"), 100_000))
	s.start("mr", "wc", bucket+"books", "-o", bucket+"counts", "--workers=2", "--reducers=8", "--total-order",
		"--split-size=700KB").succeeds()
	s.want("counts/", []byte("be 200000\nnot 100000\nor 100000\nto 200000\n"))
	s.start("mr", "indexer", bucket+"books", "-o", bucket+"index", "--reducers=1").succeeds()
	if _, index := s.Objects("index/"); !bytes.HasPrefix(index, []byte("be 1 s3://bucket/books/a b\n")) {
		t.Errorf("the index is %s", index)
	}
}
