package workdirs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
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
func (d *Dirs) idDir() string {
	if !d.KeepsID || len(d.outputs) == 0 || d.Disks.IsAbandoned(d.outputs[0].Paths[0]) {
		return ""
	}
	return d.outputs[0].Paths[0]
}

func (d *Dirs) allIDs() (ids []idFile) {
	entries, _ := os.ReadDir(d.idDir()) // without them the worker is known by its address
	for _, entry := range entries {
		jobID, number, _ := strings.Cut(strings.TrimPrefix(entry.Name(), idPrefix), "-")
		worker, _ := strconv.Atoi(number)
		if id := (idFile{task.JobID(jobID), sched.WorkerID(worker)}); id.name() == entry.Name() {
			ids = append(ids, id)
		}
	}
	return ids
}

// IDs returns the workers of a job that have left their ids in the first output directory.
func (d *Dirs) IDs(job task.JobID) (workers []sched.WorkerID) {
	for _, id := range d.allIDs() {
		if id.job == job {
			workers = append(workers, id.worker)
		}
	}
	return workers
}

// KeepID leaves the worker's id with its output, in place of the one that it had before.
func (d *Dirs) KeepID(fs disk.FS, job task.JobID, worker sched.WorkerID) error {
	if d.idDir() == "" {
		return nil
	}
	earlier := d.id
	d.id = idFile{job, worker}
	err := d.removeIDs(func(id idFile) bool { return id == earlier && id != d.id })
	return errors.Join(err, fs.Watch("create", d.idDir(), func() error {
		return os.WriteFile(filepath.Join(d.idDir(), d.id.name()), nil, 0o666)
	}))
}

// RemoveOwnID removes the id that KeepID has left.
func (d *Dirs) RemoveOwnID() error {
	return d.removeIDs(func(id idFile) bool { return id == d.id })
}

// RemoveIDs removes the ids of all workers of a job.
func (d *Dirs) RemoveIDs(job task.JobID) error {
	return d.removeIDs(func(id idFile) bool { return id.job == job })
}

// RemoveIDsOfOthers removes the ids that other jobs have left.
func (d *Dirs) RemoveIDsOfOthers(job task.JobID) error {
	return d.removeIDs(func(id idFile) bool { return id.job != job })
}

func (d *Dirs) removeIDs(which func(idFile) bool) error {
	dir := d.idDir()
	if dir == "" {
		return nil
	}
	return d.Disks.Guard(d.StallTimeout, "clean up", dir, func() (err error) {
		for _, id := range d.allIDs() {
			if which(id) {
				err = errors.Join(err, disk.FS{}.Remove(filepath.Join(dir, id.name())))
			}
		}
		return err
	})
}
