package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/storage"
)

// prepare evicts the input here, although the worker does too, since its start-up may be timed.
func (a *agent) prepare(p Prepare) (err error) {
	switch w := a.space; {
	case len(w.Inputs) == 0:
		a.workerInputs = within(w.data, p.Input.name())
	case w.Shared || p.Share.Of == 1:
		a.workerInputs = Paths[string](w.Inputs)
	default:
		a.workerInputs = within(w.data, linksName)[:1]
		err = linkFiles(a.workerInputs[0], shareOfFiles(w.files, p.Share))
	}
	// What generating and probing took is the worker's now.
	debug.FreeOSMemory()
	if err != nil || !p.Evict {
		return err
	}
	listing, err := storage.ListInputs(a.workerInputs)
	return cmp.Or(err, storage.Evict(storage.FS{}, listing.Files))
}

// shareOfFiles divides files, in order and as evenly as whole ones allow. A file goes to the share
// that holds its middle.
func shareOfFiles(files []storage.Input, share Share) (own []storage.Input) {
	total, before := float64(storage.TotalSize(files)+1), 0.0
	for _, file := range files {
		if min(int((before+float64(file.Size)/2)/total*float64(share.Of)), share.Of-1) == share.Index {
			own = append(own, file)
		}
		before += float64(file.Size)
	}
	return own
}

// linkFiles gathers files in a directory, since a command line cannot hold very many.
func linkFiles(dir string, files []storage.Input) error {
	err := os.Mkdir(dir, 0o777)
	for i := 0; i < len(files) && err == nil; i++ {
		err = os.Symlink(files[i].Path, filepath.Join(dir, PartName(i)))
	}
	return err
}

func (a *agent) workerArgs(w Work) []string {
	args := []string{
		"worker", w.Master.String(), fmt.Sprintf("--memory=%dB", w.Budget.Memory), fmt.Sprint("--threads=", w.Budget.Threads),
		fmt.Sprint("--join-timeout=", w.JoinTimeout),
	}
	repeat := func(flag string, values []string) {
		for _, value := range values {
			args = append(args, flag, value)
		}
	}
	repeat("--tmp", within(a.space.runs(), runsName))
	if !a.space.Shared {
		repeat("-I", a.workerInputs)
		repeat("-O", within(a.space.data, OutputName))
	}
	return args
}

// work kills its worker when ctx ends. All the worker's files are in the agent's scratch, so it
// has nothing to clean up.
func (a *agent) work(ctx context.Context, w Work) error {
	latest, disarm := 0, func() bool { return false }
	defer func() { disarm() }()
	return launch.Supervise(ctx, launch.Worker{
		Args: a.workerArgs(w), Token: a.token, Stderr: &workerNotes{ctx: ctx, agent: a},
		Started: func(pid int) {
			disarm()
			latest = pid
			process, _ := os.FindProcess(pid) // it cannot fail on Unix
			// The kill fails only if the worker has ended.
			disarm = context.AfterFunc(ctx, func() { _ = process.Kill() })
		},
		Died: func(cause error) {
			a.say(ctx, message{Note: fmt.Sprintf("worker process %d died (%v); starting it again", latest, cause)})
		},
	})
}

// workerNotes passes on what a worker says, up to its error, which comes with its exit.
type workerNotes struct {
	ctx    context.Context
	agent  *agent
	failed bool
}

func (n *workerNotes) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if n.failed = n.failed || strings.HasPrefix(text, "dsort: "); n.failed || text == "" {
		return len(line), nil
	}
	// With the user's own paths, the workers of a host all say the same, and it is shown once.
	runs := n.agent.space.runs()
	for i, dir := range within(runs, runsName) {
		text = strings.ReplaceAll(text, dir, runs.Paths[i])
	}
	n.agent.say(n.ctx, message{Note: text})
	return len(line), nil
}
