package faults_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/dsort/dsort/test/teststore"
)

// inDialects runs a test against each of some stores. The root is the path of the bucket.
func inDialects(t *testing.T, test func(s *store, root string), dialects ...teststore.Dialect) {
	t.Parallel()
	for _, dialect := range dialects {
		t.Run(fmt.Sprint(dialect), func(t *testing.T) {
			s := newStore(t, 3000)
			s.Speak(dialect)
			if dialect == teststore.Express {
				test(s, "s3://"+teststore.Directory+"/")
			} else {
				test(s, bucket)
			}
		})
	}
}

func TestEveryStoreIsClearedOfAKilledJob(t *testing.T) {
	inDialects(t, func(s *store, root string) {
		for _, args := range [][]string{
			{"sort", root + "in", "--force", "-o", root + "out/"},
			{"gen", "--data=few", "--files=5", "3000", root + "made/"},
		} {
			// No upload is completed, so the next run finds the prefix empty.
			reached := make(chan struct{})
			reach := sync.OnceFunc(func() { close(reached) })
			s.before.Store(new(func(r *http.Request) {
				if r.URL.Query().Has("partNumber") && !isProbe(r) {
					reach()
					teststore.Hold(r)
				}
			}))
			p := s.start(args...)
			p.reaches(reached)
			p.kill()
			if s.Uploads() == 0 {
				s.t.Fatal("the killed job has left nothing to clear")
			}
			s.before.Store(nil)
			s.start(args...).succeeds()
			s.want("out/", s.sorted)
		}
		s.want("made/", s.input)
		s.want("out/.", nil)
		s.want("made/.", nil)
	}, teststore.MinIO, teststore.Google, teststore.Express)
}

func TestKeyThatIsTakenDuringAJobIsKeptWithoutConditions(t *testing.T) {
	inDialects(t, func(s *store, root string) {
		for out, key := range map[string]string{"one": "one", "out/": "out/partition.000000"} {
			s.before.Store(new(func(r *http.Request) {
				if r.URL.Query().Has("partNumber") && strings.HasSuffix(r.URL.Path, key) {
					s.Put(key, []byte("another job's"))
				}
			}))
			s.sort("-o", root+out).fails("exists already|is not its own")
			s.want(key, []byte("another job's"))
		}
	}, teststore.OldCeph, teststore.Google)
}

func TestOneOfTwoJobsOnAPrefixWins(t *testing.T) {
	inDialects(t, func(s *store, root string) {
		// Each job finds the prefix unclaimed, and the winner stays at work until the loser has ended.
		var bids atomic.Int64
		bothBid, lost := make(chan struct{}), make(chan struct{})
		s.before.Store(new(func(r *http.Request) {
			var until chan struct{}
			switch {
			case r.Method == http.MethodPut && strings.Contains(r.URL.Path, "-claim-"):
				if until = bothBid; bids.Add(1) == 2 {
					close(bothBid)
				}
			case r.URL.Query().Has("partNumber") && !isProbe(r):
				until = lost
			default:
				return
			}
			select {
			case <-until:
			case <-s.t.Context().Done():
			}
		}))
		winner, loser := s.sort("-o", root+"out/"), s.sort("-o", root+"out/")
		select {
		case <-winner.exited:
			winner, loser = loser, winner
		case <-loser.exited:
		}
		close(lost)
		loser.fails("another job is writing there")
		winner.succeeds()
		s.want("out/", s.sorted)
		s.want("out/.", nil)
	}, teststore.Google)
}

func TestConflictOnCompletionTakesANewUpload(t *testing.T) {
	s := newStore(t, 3000)
	sort := []string{"sort", bucket + "in", "--force", "--validate", "-o"}
	for _, c := range []struct {
		args        []string
		out, spoilt string
		want        []byte
	}{
		{sort, "out/", "out/partition.000000", s.sorted},
		{sort, "out/", "out/partition.000000", s.sorted}, // this job copies its partitions to their keys
		{sort, "one", "one", s.sorted},
		{[]string{"gen", "--data=few", "3000"}, "made", "made", s.input},
		{[]string{"gen", "--data=few", "--files=3", "3000"}, "parts/", "parts/part-000001", s.input},
	} {
		s.Spoil(c.spoilt)
		s.start(append(c.args, bucket+c.out)...).succeeds()
		s.want(c.out, c.want)
		if s.Spoils() {
			t.Errorf("no completion of %s has met the conflict", c.spoilt)
		}
	}
}

func TestGenKeepsWhatOthersWriteMeanwhile(t *testing.T) {
	inDialects(t, func(s *store, root string) {
		for _, c := range []struct {
			args     []string
			out, key string
		}{
			{[]string{"gen", "3000"}, "one", "one"},
			{[]string{"gen", "--files=3", "3000"}, "parts/", "parts/part-000001"},
		} {
			s.before.Store(new(func(r *http.Request) {
				if r.URL.Query().Has("partNumber") && strings.HasSuffix(r.URL.Path, c.key) {
					s.Put(c.key, []byte("another job's"))
				}
			}))
			s.start(append(c.args, root+c.out)...).fails("exists already")
			if keys, got := s.Objects(c.key); string(got) != "another job's" {
				s.t.Errorf("%q hold %.20q", keys, got)
			}
		}
	}, teststore.S3, teststore.OldCeph)
}
