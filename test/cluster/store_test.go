//go:build linux && cluster

package cluster

import (
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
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

// gate is a way to the store that holds the parts of some objects.
type gate struct {
	storeSite
	reached chan struct{}
	open    func()
}

// gateAt holds the parts of each key that contains a text, so that a job cannot end until the gate is open.
func (s storeSite) gateAt(text string) gate {
	opened := make(chan struct{})
	g := gate{s, make(chan struct{}), sync.OnceFunc(func() { close(opened) })}
	reach := sync.OnceFunc(func() { close(g.reached) })
	var err error
	g.endpoint, err = s.Hosts[0].ProxyStore(&teststore.Faults{Holds: func(r *http.Request) bool {
		if !r.URL.Query().Has("partNumber") || !strings.Contains(r.URL.Path, text) {
			return false
		}
		reach()
		select {
		case <-opened:
			return false
		case <-s.t.Context().Done():
			return true
		}
	}})
	must(s.t, err)
	return g
}

func (g gate) awaitJob() {
	g.t.Helper()
	await(g.t, func() error {
		select {
		case <-g.reached:
			return nil
		default:
			return errors.New("no job has sent a part")
		}
	})
}

func TestBenchInARealStore(t *testing.T) {
	s := newStoreSite(t, (*testhosts.Host).StartStore)
	// The store's own link is far slower than those between the workers. A busy machine may be slower still, so the
	// verdict is sure only if the probe and the job have both come near the link's rate.
	const size, rate = 20e6, 10e6
	must(t, s.Hosts[0].Shape(testhosts.First, 8*rate))
	trial := s.wantValid(s.bench("--size=20MB"))
	must(t, s.leftInStore())
	l := trial.Workers[0].Limits
	slowest, fastest := min(l.StoreGet, l.StorePut), max(l.StoreGet, l.StorePut)
	keptUp := slowest > 0.4*rate && trial.Seconds < 1.25*2*size/rate
	if slowest <= 0 || fastest > 1.1*rate || keptUp && trial.Verdict.Cause != resultfile.CauseStore {
		t.Errorf("the verdict is %+v, and the limits %+v", trial.Verdict, l)
	}
	result, err := os.ReadFile(s.Hosts[0].Dir + "/result.json")
	must(t, err)

	held := s.gateAt("/partition.")
	p := held.bench("--size=10MB", "--no-probe")
	held.awaitJob()
	for _, h := range s.Hosts {
		if shown := fmt.Sprint(string(result), processesOf(t, h)); strings.Contains(shown, teststore.Secret) {
			t.Errorf("the secret shows in %s", shown)
		}
	}
	must(t, syscall.Kill(pidOf(t, s.Hosts[1], "worker"), syscall.SIGKILL))
	held.open()
	s.wantValid(p)
	must(t, s.leftInStore())

	held = s.gateAt("/partition.")
	p = held.bench("--size=10MB", "--no-probe")
	held.awaitJob()
	must(t, p.cmd.Process.Kill())
	await(t, s.leftovers)
	must(t, s.leftInStore())
}

func TestHostsGenerateSortAndValidateInAStore(t *testing.T) {
	t.Parallel()
	s := newStoreSite(t, (*testhosts.Host).StartMinIO)
	gen := []string{"gen", "--hosts=node2,node3", "20000", bucket + "in"}
	held := s.gateAt("/part-")
	first := held.run(dsort, gen...)
	held.awaitJob()
	wantText(t, s.run(dsort, gen...).wantExit(1), "another job is writing there")
	held.open()
	first.wantExit(0)
	s.run("sh", "-ec", `"$0" sort --hosts node2,node3 "$1/in" -o "$1/out/"
		"$0" validate --hosts node2,node3 --records 20000 "$1/out"
		"$0" gen 20000 in; "$0" sort in -o want; "$0" sort "$1/out" -o - | cmp - want`,
		dsort, strings.TrimSuffix(bucket, "/")).wantExit(0)
	s.wantValid(s.bench("--size=2MB", "--no-probe", "--sorter", dsort+` sort "$DSORT_INPUT" -o "$DSORT_OUTPUT/"`))
	must(t, s.leftInStore())
	if left := s.ask("?uploads=") + s.ask("?list-type=2"); strings.Contains(left, "<Upload>") ||
		strings.Contains(left, ".dsort-") {
		t.Errorf("the store is left with %s", left)
	}
}

// session returns a file of credentials whose profile has a new token of MinIO's, and that token.
func (s storeSite) session() (profile []byte, token string) {
	p := s.run("curl", "-fsS", "--aws-sigv4", "aws:amz:us-east-1:sts", "--user", teststore.Key+":"+teststore.Secret,
		"-d", "Action=AssumeRole&Version=2011-06-15", s.endpoint+"/")
	p.wantExit(0)
	var answer struct {
		Key    string `xml:"AssumeRoleResult>Credentials>AccessKeyId"`
		Secret string `xml:"AssumeRoleResult>Credentials>SecretAccessKey"`
		Token  string `xml:"AssumeRoleResult>Credentials>SessionToken"`
	}
	must(s.t, xml.Unmarshal([]byte(p.stdout.String()), &answer))
	return fmt.Appendf(nil, "[job]\naws_access_key_id=%s\naws_secret_access_key=%s\naws_session_token=%s\n",
		answer.Key, answer.Secret, answer.Token), answer.Token
}

func TestAHostBorrowsTheLaunchersRenewedToken(t *testing.T) {
	t.Parallel()
	s := newStoreSite(t, (*testhosts.Host).StartMinIO)
	s.run(dsort, "gen", "1000", bucket+"in").wantExit(0)
	profile, oldToken := s.session()
	renewed, _ := s.session()
	file := filepath.Join(s.Hosts[0].Dir, "credentials")
	must(t, errors.Join(os.WriteFile(file, profile, 0o600), os.WriteFile(file+".new", renewed, 0o600)))
	// The token expires at the output's first part, and only then is the launcher's file renewed.
	var hasExpired atomic.Bool
	endpoint, err := s.Hosts[0].ProxyStore(&teststore.Faults{HasExpired: func(r *http.Request) bool {
		if r.URL.Query().Has("partNumber") && strings.Contains(r.URL.Path, "/partition.") && !hasExpired.Swap(true) {
			if err := os.Rename(file+".new", file); err != nil {
				t.Error(err)
			}
		}
		return hasExpired.Load() && r.Header.Get("X-Amz-Security-Token") == oldToken
	}})
	must(t, err)
	s.run("env", "-u", "AWS_ACCESS_KEY_ID", "-u", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL="+endpoint,
		"AWS_PROFILE=job", "AWS_SHARED_CREDENTIALS_FILE="+file,
		dsort, "sort", "--hosts=node2", bucket+"in", "-o", bucket+"out/").wantExit(0)
	s.run(dsort, "validate", "--records=1000", bucket+"out").wantExit(0)
	if !hasExpired.Load() {
		t.Error("the token has not expired")
	}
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
	held := s.gateAt("/partition.")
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
