//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
	"github.com/dsort/dsort/test/teststore"
)

const bucket = "s3://" + teststore.Bucket + "/"

// storeSite has a real S3 server on its first host, and workers on the other two.
type storeSite struct {
	*site
	endpoint string
}

func newStoreSite(t *testing.T) storeSite {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3})
	endpoint, err := s.Hosts[0].StartStore()
	must(t, err)
	return storeSite{s, endpoint}
}

func (s storeSite) run(program string, args ...string) *process {
	s.t.Helper()
	return start(s.t, s.Hosts[0], teststore.Environment(s.endpoint), program, args...)
}

func (s storeSite) bench(flags ...string) *process {
	s.t.Helper()
	return s.run(dsort, append([]string{
		"bench", "--hosts=node2,node3", "--store", bucket + "bench", "--dir", s.disk, "--json=result.json",
	}, flags...)...)
}

// leftInStore names an object or an upload of a benchmark's, if there is one.
func (s storeSite) leftInStore() error {
	const list = `curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 --user "$1" \
		-H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$2"`
	for _, query := range []string{"list-type=2", "uploads="} {
		url := s.endpoint + "/" + teststore.Bucket + "?" + query
		p := s.run("sh", "-c", list, "sh", teststore.Key+":"+teststore.Secret, url)
		p.wantExit(0)
		if strings.Contains(p.stdout.String(), "dsort-bench") {
			return fmt.Errorf("the store is left with %s", &p.stdout)
		}
	}
	return nil
}

func TestRealStoreGivesTheBytesOfFiles(t *testing.T) {
	t.Parallel()
	s := newStoreSite(t)
	var err error
	s.endpoint, err = s.Hosts[0].ProxyStore(&teststore.Faults{Share: 0.03, Kinds: []teststore.Fault{
		teststore.SlowDown, teststore.InternalError, teststore.Reset, teststore.LostAnswer, teststore.ShortBody,
	}})
	must(t, err)
	s.run("sh", "-ec", `
		"$0" gen --data few 60MB in; "$0" sort in -o want
		"$0" gen --data few --files 3 60MB "$1/a b+c"
		"$0" sort "$1/a b+c" -o "$1/parts/" --memory 64MB --validate
		"$0" sort "$1/a b+c" -o "$1/parts/" --force
		"$0" sort "$1/a b+c" -o "$1/one"
		"$0" sort "$1/a b+c" -o "$1/one" --force --validate
		for out in parts one; do "$0" validate "$1/$out"; "$0" sort -q "$1/$out" -o - | cmp - want; done
		"$0" gen --files 1100 2200 "$1/many"; "$0" sort "$1/many" -o - | "$0" validate --records 2200 -
		"$0" gen 0 "$1/empty"; "$0" sort "$1/empty" -o "$1/none/"
		"$0" gen -a 1000 "$1/text"; "$0" mr wc "$1/text" -o "$1/counts" --hosts node2,node3`,
		dsort, bucket+"t").wantExit(0)
	wantText(t, s.run(dsort, "sort", "in", "-o", bucket+"t/parts").wantExit(1), "is left from an earlier job")
	wantText(t, s.run("env", "AWS_SECRET_ACCESS_KEY=wrong", dsort, "validate", bucket+"t/one").wantExit(1),
		"check AWS_SECRET_ACCESS_KEY")
}

func TestBenchInARealStore(t *testing.T) {
	s := newStoreSite(t)
	// The store's own link is far slower than those between the workers.
	must(t, s.Hosts[0].Shape(testhosts.First, 80e6))
	trial := s.wantValid(s.bench("--size=40MB"))
	must(t, s.leftInStore())
	if l := trial.Workers[0].Limits; trial.Verdict.Cause != resultfile.CauseStore ||
		min(l.StoreGet, l.StorePut) < 2e6 ||
		max(l.StoreGet, l.StorePut) > 10e6 {
		t.Errorf("the verdict is %+v, and the limits %+v", trial.Verdict, l)
	}
	result, err := os.ReadFile(s.Hosts[0].Dir + "/result.json")
	must(t, err)

	p := s.bench("--size=40MB", "--no-probe")
	p.awaitText(&p.stderr, "merge")
	for _, h := range s.Hosts {
		if shown := fmt.Sprint(string(result), processesOf(t, h)); strings.Contains(shown, teststore.Secret) {
			t.Errorf("the secret shows in %s", shown)
		}
	}
	must(t, syscall.Kill(pidOf(t, s.Hosts[1], "worker"), syscall.SIGKILL))
	s.wantValid(p)
	must(t, s.leftInStore())

	p = s.bench("--size=40MB", "--no-probe")
	p.awaitText(&p.stderr, "merge")
	must(t, p.cmd.Process.Kill())
	await(t, s.leftovers)
	must(t, s.leftInStore())
}
