package sortjob_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// failer is what testing.T, testing.B and rapid.T have in common.
type failer interface {
	Helper()
	Fatal(args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type unobserved struct{}

func (unobserved) Phase(resultfile.PhaseName, int64) {}
func (unobserved) Progress(int64)                    {}
func (unobserved) Note(string)                       {}

// writeFiles fills a new directory with files whose concatenation is that of the pieces.
func writeFiles(t failer, dir string, pieces ...[]byte) string {
	check(t, os.MkdirAll(dir, 0o777))
	for i, piece := range pieces {
		check(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("part-%04d", i)), piece, 0o666))
	}
	return dir
}

// readPartitions returns the partitions in the directories, which must hold nothing else and leave no gap.
func readPartitions(t failer, dirs ...string) []byte {
	paths := map[string]string{}
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		check(t, err)
		for _, entry := range entries {
			if paths[entry.Name()] != "" {
				t.Fatal(entry.Name(), " is there twice")
			}
			paths[entry.Name()] = filepath.Join(dir, entry.Name())
		}
	}
	var pieces [][]byte
	for i := range len(paths) {
		path := paths[sortjob.Kind.Naming.Name(i)]
		if path == "" {
			t.Fatal("not a whole set of partitions: ", paths)
		}
		piece, err := os.ReadFile(path)
		check(t, err)
		pieces = append(pieces, piece)
	}
	return slices.Concat(pieces...)
}

func smallWorker() worker.Config {
	return worker.Config{Memory: mem.MinBudget, Threads: 2}
}

// runCluster runs a master and its workers within this process, over loopback.
func runCluster(config master.Config, workers []worker.Config) (resultfile.Trial, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	var group errgroup.Group
	config.Workers, config.Listen, config.Token = len(workers), "127.0.0.1:0", auth.NewToken()
	config.Observer, config.WorkerTimeout = unobserved{}, time.Minute
	config.Listening = func(address netip.AddrPort) error {
		for _, w := range workers {
			w.Kinds = []job.Type{sortjob.Kind}
			w.Master = address.String()
			w.Token = config.Token
			w.Note = func(string) {}
			w.PeerNetwork = shufflenet.Listen
			group.Go(func() error { return worker.Run(ctx, w) })
		}
		return nil
	}
	trial, err := master.Run(ctx, config)
	if err != nil {
		cancel()
		_ = group.Wait() // the workers fail for the master's reason
		return trial, err
	}
	return trial, group.Wait()
}

// localWorkers gives each share of the input a worker, and returns them with their output directories.
func localWorkers(t failer, root string, shares ...[]byte) (workers []worker.Config, outputs []string) {
	for i, share := range shares {
		w := smallWorker()
		w.Inputs = []string{writeFiles(t, filepath.Join(root, fmt.Sprint("in", i)), share)}
		w.Outputs = []string{filepath.Join(root, fmt.Sprint("out", i))}
		workers, outputs = append(workers, w), append(outputs, w.Outputs...)
	}
	return workers, outputs
}
