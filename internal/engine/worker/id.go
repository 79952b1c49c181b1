package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
)

const idPrefix = ".dsort-worker-"

// idFile is an empty file in a worker's first output directory, whose name says which worker of which job it is.
// Workers that share the directory each have their own.
type idFile struct {
	job    task.JobID
	worker sched.WorkerID
}

func (id idFile) name() string { return fmt.Sprintf("%s%s-%d", idPrefix, id.job, id.worker) }

// idDir is empty for a worker that cannot come back on another address, or has nowhere to keep an id.
func (w *Worker) idDir() string {
	if w.alone || len(w.dirs.outputs) == 0 || w.Disks.IsAbandoned(w.dirs.outputs[0].Paths[0]) {
		return ""
	}
	return w.dirs.outputs[0].Paths[0]
}

func (w *Worker) allIDs() (ids []idFile) {
	entries, _ := os.ReadDir(w.idDir()) // without them the worker is known by its address
	for _, entry := range entries {
		jobID, number, _ := strings.Cut(strings.TrimPrefix(entry.Name(), idPrefix), "-")
		worker, _ := strconv.Atoi(number)
		if id := (idFile{task.JobID(jobID), sched.WorkerID(worker)}); id.name() == entry.Name() {
			ids = append(ids, id)
		}
	}
	return ids
}

func (w *Worker) findIDs(of task.JobID) []idFile {
	return slices.DeleteFunc(w.allIDs(), func(id idFile) bool { return id.job != of })
}

// keepID leaves the worker's id with its output.
func (in *incarnation) keepID() error {
	id, earlier := idFile{in.welcome.Job, in.self}, in.dirs.id
	if in.idDir() == "" || in.site.Shared {
		return nil
	}
	in.dirs.id = id
	err := in.removeIDs(func(other idFile) bool { return other == earlier && other != id })
	return errors.Join(err, in.site.FS.Watch("create", in.idDir(), func() error {
		return os.WriteFile(filepath.Join(in.idDir(), id.name()), nil, 0o666)
	}))
}

// leaveID removes the id of a worker that leaves, unless a process may yet come back in its place.
func (w *Worker) leaveID(verdict *protocol.End, err error) error {
	switch {
	case verdict != nil && (verdict.OnlyYou || verdict.Resumable), verdict == nil && w.latest == nil:
		return nil
	case verdict != nil:
		return w.removeIDs(func(id idFile) bool { return id.job == verdict.Job })
	case w.latest.Resumable, w.hasFiles() && !errors.Is(err, syscall.ECONNREFUSED):
		return nil
	}
	return w.removeIDs(func(id idFile) bool { return id == w.dirs.id })
}

func (w *Worker) removeIDs(which func(idFile) bool) error {
	dir := w.idDir()
	if dir == "" {
		return nil
	}
	return w.Disks.Guard(w.StallTimeout, "clean up", dir, func() (err error) {
		for _, id := range w.allIDs() {
			if which(id) {
				err = errors.Join(err, disk.FS{}.Remove(filepath.Join(dir, id.name())))
			}
		}
		return err
	})
}
