package input

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/mem"
)

// MaxFiles is the most files that one list holds.
const MaxFiles = 1_000_000

// UnfinishedMarker starts the name of the entry that an output directory or prefix holds until its job has succeeded.
const UnfinishedMarker = ".dsort-unfinished"

// File is an input file as it was when it was listed.
type File struct {
	Path    string
	Size    int64
	ModTime int64       // nanoseconds since 1970; for an object, a hash of its ETag
	Device  disk.Device // on the host that listed it
	inode   uint64
	etag    string
	foreign bool // another process listed it, and its host may number inodes differently
}

// Listing is the files of a job in input order.
type Listing struct {
	Files   Files
	Skipped int // dot files, and Hadoop's and Spark's markers
	// Audience says who may use all the files, and the directories that they were found in.
	Audience disk.Audience
}

// TotalSize returns the total size of the files.
func TotalSize(files []File) (total int64) {
	for _, f := range files {
		total += f.Size
	}
	return total
}

// List expands paths in the order given. A directory stands for its regular files, recursively and
// in byte order of their paths. Links are followed. Every file must be readable and reached only once, and none may be
// the output of a job that has not finished.
func List(d disk.FS, paths []string) (Listing, error) { return ListWithin(d, paths, 0) }

// ListWithin is like List, but refuses a list that does not fit in the process's memory, without ever holding that
// list. A memory of zero means that the process has no budget.
func ListWithin(d disk.FS, paths []string, memory int64) (Listing, error) {
	return (&lister{fs: d, budget: mem.Budget{Memory: memory}}).list(paths)
}

// ListUnfinished is like List, but accepts the named files of an unfinished job, so that a job can read its own output.
func ListUnfinished(d disk.FS, paths []string) (Listing, error) {
	return (&lister{fs: d, unfinished: true}).list(paths)
}

// ListInputs calls List with the zero FS.
func ListInputs(paths []string) (Listing, error) { return List(disk.FS{}, paths) }

type lister struct {
	Listing
	fs disk.FS
	// unfinished accepts a named file that lies in the output of an unfinished job.
	unfinished bool
	// budget has the size of the whole list. Once that does not fit, the files are counted but not kept.
	budget mem.Budget
	count  int
	// dirs are the directories that have been entered, which is how a loop of links is found.
	dirs map[disk.FileID]string
	// finished are the directories and prefixes that are known to hold no UnfinishedMarker.
	finished map[string]bool
}

func (l *lister) list(paths []string) (Listing, error) {
	l.dirs = map[disk.FileID]string{}
	l.finished = map[string]bool{}
	for _, path := range paths {
		if err := location.CheckScheme(path); err != nil {
			return Listing{}, err
		}
		first := len(l.Files)
		if err := sourceOf(path).list(l, path); err != nil {
			return Listing{}, err
		}
		slices.SortFunc(l.Files[first:], func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	}
	if !l.fits() {
		return Listing{}, CheckListFits(l.count, l.budget)
	}
	return l.Listing, checkDistinct(l.Files)
}

func (l *lister) fits() bool { return l.budget.Memory == 0 || l.budget.Work() >= mem.MinWork }

// checkDistinct refuses a file that is listed twice. It sorts indexes, which take a tenth of the memory of a map.
func checkDistinct(files []File) error {
	compare := func(a, b int32) int {
		return cmp.Or(cmp.Compare(files[a].inode, files[b].inode), cmp.Compare(files[a].ModTime, files[b].ModTime),
			cmp.Compare(files[a].Device, files[b].Device), cmp.Compare(a, b))
	}
	order := make([]int32, len(files))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, compare)
	for i := 1; i < len(order); i++ {
		a, b := files[min(order[i-1], order[i])], files[max(order[i-1], order[i])]
		// Two mounts of one file server are two devices.
		if a.inode == b.inode && (a.Device == b.Device || a.ModTime == b.ModTime && disk.SameFile(a.Path, b.Path)) {
			return reachedTwice(b.Path, a.Path)
		}
	}
	return nil
}

func reachedTwice(path, earlier string) error {
	if earlier == path {
		return fmt.Errorf("input %s is named twice, or lies in a directory that is an input too, "+
			"so its data would count twice; name it once", path)
	}
	return fmt.Errorf("input %s is the same as %s, so its data would count twice; name it once", path, earlier)
}

func (l *lister) addFile(file File) error {
	if l.count == MaxFiles {
		return fmt.Errorf("more than %d input files at %s; join some of them", MaxFiles, file.Path)
	}
	l.count++
	l.budget.Lists += file.listBytes()
	if l.fits() {
		l.Files = append(l.Files, file)
	}
	return nil
}

// checkFinished refuses a file that has the name of a job's output, if isMarked finds the marker in its directory.
// Other files may share that directory, as the input of "-o ." does.
func (l *lister) checkFinished(dir, name string, isMarked func() (bool, error)) error {
	if l.unfinished || l.finished[dir] || !outputName.MatchString(name) {
		return nil
	}
	marked, err := isMarked()
	switch {
	case marked:
		return unfinishedError(dir)
	case err != nil && !errors.Is(err, fs.ErrPermission): // a user may read a file in an unlistable directory
		return err
	}
	l.finished[dir] = true
	return nil
}

func (fileSource) list(l *lister, path string) error {
	if err := l.checkOrigin(path); err != nil {
		return err
	}
	return l.add(path)
}

// checkOrigin calls checkFinished for a file that is named by itself, or that a link leads to.
func (l *lister) checkOrigin(path string) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil //nolint:nilerr // add says why the path cannot be read
	}
	dir := filepath.Dir(target)
	return l.checkFinished(dir, filepath.Base(target), func() (marked bool, err error) {
		err = eachEntry(dir, func(entry fs.DirEntry) error {
			marked = marked || strings.HasPrefix(entry.Name(), UnfinishedMarker)
			return nil
		})
		return marked, err
	})
}

func (l *lister) add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		if target, linkErr := os.Readlink(path); linkErr == nil && errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("input %s is a dangling link to %s; fix or remove it", path, target)
		}
		return unreadable(path, err)
	}
	l.Audience = l.Audience.Join(disk.AudienceOf(info))
	if info.IsDir() {
		return l.addDir(path, disk.IDOf(info))
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("input %s is a %s, not a regular file", path, kindOf(info.Mode()))
	}
	f, err := os.Open(path)
	if err != nil {
		return unreadable(path, err)
	}
	return errors.Join(f.Close(), l.addFile(fileOf(path, info)))
}

func (l *lister) addDir(dir string, id disk.FileID) error {
	if earlier, twice := l.dirs[id]; twice {
		return reachedTwice(dir, earlier)
	}
	l.dirs[id] = dir
	// Subdirectories wait until this one is closed, so that a deep tree takes one descriptor.
	var subdirs []string
	err := eachEntry(dir, func(entry fs.DirEntry) error {
		skipped, err := isSkipped(dir, entry.Name())
		switch path := entryPath(dir, entry.Name()); {
		case err != nil:
			return err
		case entry.Name() == hadoopAttempts && entry.IsDir():
			l.Skipped++
			return checkHadoopFinished(dir)
		case skipped:
			l.Skipped++
		case entry.IsDir():
			subdirs = append(subdirs, path)
		case entry.Type() == fs.ModeSymlink:
			return fileSource{}.list(l, path)
		default:
			return l.add(path)
		}
		return nil
	})
	for i := 0; i < len(subdirs) && err == nil; i++ {
		err = l.add(subdirs[i])
	}
	return err
}

// checkHadoopFinished refuses a directory in which a Hadoop job has left files that it never committed.
func checkHadoopFinished(dir string) error {
	if _, err := os.Lstat(entryPath(dir, hadoopSuccess)); err == nil {
		return nil
	}
	return fs.WalkDir(os.DirFS(dir), hadoopAttempts, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return unreadable(entryPath(dir, path), err)
		case !entry.IsDir() && !strings.HasSuffix(path, folderSuffix):
			return killedHadoopJobError(dir)
		}
		return nil
	})
}

// eachEntry visits the entries of a directory, and holds only a batch of them at a time.
func eachEntry(dir string, visit func(fs.DirEntry) error) (err error) {
	const batchSize = 1024
	f, err := os.Open(dir)
	if err != nil {
		return unreadable(dir, err)
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	for {
		batch, err := f.ReadDir(batchSize)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return unreadable(dir, err)
		}
		// The order decides only which of several errors is reported.
		slices.SortFunc(batch, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, entry := range batch {
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read input %s: %w", path, err)
}

func kindOf(mode fs.FileMode) string {
	switch {
	case mode&fs.ModeNamedPipe != 0:
		return "FIFO"
	case mode&fs.ModeSocket != 0:
		return "socket"
	}
	return "device"
}
