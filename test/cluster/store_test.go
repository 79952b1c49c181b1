//go:build linux && cluster

package cluster

import (
	"errors"
	"fmt"
	"net/http"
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

func newStoreSite(t *testing.T, startStore func(*testhosts.Host) (string, error)) storeSite {
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3})
	endpoint, err := startStore(s.Hosts[0])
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

// ask makes a request of the bucket, and returns the answer. The path starts after the bucket's name.
func (s storeSite) ask(path string, flags ...string) string {
	s.t.Helper()
	p := s.run("curl", append(flags, "-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3",
		"--user", teststore.Key+":"+teststore.Secret, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD",
		s.endpoint+"/"+teststore.Bucket+path)...)
	p.wantExit(0)
	return p.stdout.String()
}

// leftInStore names an object, a version or an upload of a benchmark's, if there is one.
func (s storeSite) leftInStore() error {
	for _, query := range []string{"?list-type=2", "?uploads=", "?versions="} {
		if listing := s.ask(query); strings.Contains(listing, "dsort-bench") {
			return fmt.Errorf("the store is left with %s", listing)
		}
	}
	return nil
}

func TestRealStoreGivesTheBytesOfFiles(t *testing.T) {
	t.Parallel()
	t.Run("SeaweedFS", func(t *testing.T) { givesTheBytesOfFiles(newStoreSite(t, (*testhosts.Host).StartStore)) })
	t.Run("MinIO", func(t *testing.T) { givesTheBytesOfFiles(newStoreSite(t, (*testhosts.Host).StartMinIO)) })
}

func givesTheBytesOfFiles(s storeSite) {
	t := s.t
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
	s := newStoreSite(t, (*testhosts.Host).StartStore)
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

func TestVersionedBucketKeepsOnlyWhatTheUserMade(t *testing.T) {
	t.Parallel()
	s := newStoreSite(t, (*testhosts.Host).StartMinIO)
	s.ask("?versioning=", "-XPUT", "-d", "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
	for _, method := range []string{"-XPUT", "-XPUT", "-XDELETE"} {
		s.ask("/bench/other", method, "-d", "")
	}
	s.wantValid(s.bench("--size=4MB", "--no-probe"))
	s.run("sh", "-ec", `"$0" gen 1000 in; for _ in 1 2; do "$0" sort in -o "$1/one" --force --validate; done
		for _ in 1 2; do "$0" sort in -o "$1/parts/" --force; done`, dsort, bucket+"t").wantExit(0)
	// The user's versions stay, and so does each result that --force has replaced.
	listing := s.ask("?versions=")
	if strings.Contains(listing, "dsort-") || strings.Count(listing, "<Key>bench/other<") != 3 ||
		strings.Count(listing, "<Key>t/one<") != 2 || strings.Count(listing, "<Key>t/parts/partition.000000<") != 3 {
		t.Errorf("the bucket holds %s", listing)
	}
}

func TestMinIOLetsOneJobWinAndIsClearedOfAKilledOne(t *testing.T) {
	t.Parallel()
	s := newStoreSite(t, (*testhosts.Host).StartMinIO)
	// The jobs reach the store through a proxy that holds the parts of their output.
	held := s
	var err error
	held.endpoint, err = s.Hosts[0].ProxyStore(&teststore.Faults{Holds: func(r *http.Request) bool {
		return r.URL.Query().Has("partNumber") && strings.Contains(r.URL.Path, "/partition.")
	}})
	must(t, err)
	s.run(dsort, "gen", "1000", "in").wantExit(0)
	args := []string{"sort", "in", "-o", bucket + "out/"}
	winner, loser := held.run(dsort, args...), held.run(dsort, args...)
	const refusal = "another job is writing there"
	await(t, func() error {
		if !strings.Contains(winner.stderr.String()+loser.stderr.String(), refusal) ||
			!strings.Contains(s.ask("?uploads="), "out/partition.") {
			return errors.New("no job has lost, or none has begun an upload")
		}
		return nil
	})
	if strings.Contains(winner.stderr.String(), refusal) {
		winner, loser = loser, winner
	}
	loser.wantExit(1)
	must(t, winner.cmd.Process.Kill())
	s.run(dsort, args...).wantExit(0)
	s.run(dsort, "validate", "--records=1000", bucket+"out").wantExit(0)
	if left := s.ask("?uploads=") + s.ask("?list-type=2"); strings.Contains(left, "<Upload>") ||
		strings.Contains(left, ".dsort-") {
		t.Errorf("the store is left with %s", left)
	}
}
