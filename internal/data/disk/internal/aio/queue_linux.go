//go:build !noasm && (amd64 || arm64)

package aio

import (
	"io/fs"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Queue does one device's direct I/O through Linux's asynchronous interface, which unlike io_uring is allowed in
// containers. A request then holds a goroutine rather than a thread, and requests that come together share one system
// call. A nil Queue makes ordinary blocking calls.
type Queue struct {
	context uintptr
	// signal is an eventfd, through which completions wake the runtime's network poller.
	signal   syscall.RawConn
	signalFD uint32

	mu      sync.Mutex
	slots   [Slots]*request
	free    []uint64
	waiting []*controlBlock // reads that have yet to be submitted
	reaping bool
}

type request struct {
	controlBlock
	buffer []byte // keeps the memory alive, and off the stack
	result chan int64
}

// controlBlock and completion are the kernel's struct iocb and struct io_event.
type (
	controlBlock struct {
		slot            uint64
		_               uint64
		opcode          Op
		_               uint16
		fd              uint32
		address, length uint64
		offset          int64
		_               uint64
		flags, signalFD uint32
	}
	completion struct {
		slot, _   uint64
		result, _ int64
	}
)

const (
	opcodeSync = 2
	flagSignal = 1
	// refused is the result of a request that the kernel has not taken. Any other below zero is an error's number.
	refused = math.MinInt64
)

// queues has each device's queue. They last as long as the process, since ending one takes tens of milliseconds.
var queues sync.Map

// QueueOf returns a device's queue. That is nil for a file system that may do the work inside the submitting call, and
// if the kernel refuses.
func QueueOf(device uint64, fileSystem string) *Queue {
	if !slices.Contains([]string{"ext4", "xfs", "btrfs", "f2fs"}, fileSystem) {
		return nil
	}
	get, _ := queues.LoadOrStore(device, sync.OnceValue(newQueue))
	return get.(func() *Queue)()
}

func newQueue() *Queue {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil
	}
	signal := os.NewFile(uintptr(fd), "completions")
	q := &Queue{signalFD: uint32(fd)}
	q.signal, err = signal.SyscallConn()
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, Slots, uintptr(unsafe.Pointer(&q.context)), 0); errno != 0 ||
		err != nil {
		_ = signal.Close() // nothing was written to it
		return nil
	}
	for slot := range uint64(Slots) {
		q.free = append(q.free, slot)
	}
	return q
}

// Move moves as much of p as one request does, and waits for that. What it leaves is for a blocking call.
func (q *Queue) Move(f *os.File, op Op, p []byte, offset int64) (moved int, err error) {
	if q == nil {
		return 0, nil
	}
	r := &request{buffer: p}
	r.address = uint64(uintptr(unsafe.Pointer(&r.buffer[0])))
	r.length = uint64(len(p))
	r.offset = offset
	r.opcode = op
	result, err := q.do([...]string{Read: "read", Write: "write"}[op], f, r)
	return int(max(result, 0)), err
}

// Sync is f.Sync.
func (q *Queue) Sync(f *os.File) error {
	if q != nil {
		result, err := q.do("sync", f, &request{controlBlock: controlBlock{opcode: opcodeSync}})
		if err != nil || result != refused {
			return err
		}
	}
	return f.Sync()
}

// do waits for a request, and returns its result, which may be refused.
func (q *Queue) do(op string, f *os.File, r *request) (result int64, err error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	r.flags = flagSignal
	r.signalFD = q.signalFD
	r.result = make(chan int64, 1)
	result = refused
	err = raw.Control(func(fd uintptr) {
		r.fd = uint32(fd)
		if q.add(r) {
			result = <-r.result
		}
	})
	if result < 0 && result != refused {
		err = unix.Errno(-result)
	}
	if err != nil {
		return 0, &fs.PathError{Op: op, Path: f.Name(), Err: err}
	}
	return result, nil
}

// add sees to it that a request is submitted, unless there is no slot for it.
func (q *Queue) add(r *request) bool {
	q.mu.Lock()
	if len(q.free) == 0 {
		q.mu.Unlock()
		return false
	}
	r.slot = q.free[len(q.free)-1]
	q.free = q.free[:len(q.free)-1]
	q.slots[r.slot] = r
	if !q.reaping {
		q.reaping = true
		go q.reap()
	}
	// Only reads wait for each other. A write that extends its file is done inside the call, and would hold them up.
	batch := []*controlBlock{&r.controlBlock}
	if r.opcode == Read {
		q.waiting = append(q.waiting, &r.controlBlock)
		batch = nil
		if len(q.waiting) == 1 { // the first read submits those of all the goroutines that are ready to run
			q.mu.Unlock()
			runtime.Gosched()
			q.mu.Lock()
			batch = q.waiting
			q.waiting = nil
		}
	}
	q.mu.Unlock()
	q.submit(batch)
	return true
}

func (q *Queue) submit(batch []*controlBlock) {
	for len(batch) > 0 {
		taken, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, q.context, uintptr(len(batch)),
			uintptr(unsafe.Pointer(&batch[0])))
		if errno != 0 || taken == 0 { // the blocking call will succeed, or tell what is wrong
			q.complete([]completion{{slot: batch[0].slot, result: refused}})
			taken = 1
			_, _ = unix.Write(int(q.signalFD), []byte{1, 0, 0, 0, 0, 0, 0, 0}) // it only lets an idle reaper end
		}
		batch = batch[taken:]
	}
}

func (q *Queue) complete(done []completion) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range done {
		q.slots[c.slot].result <- c.result
		q.slots[c.slot] = nil
		q.free = append(q.free, c.slot)
	}
}

// reap hands out completions for as long as requests are under way. The poller reports every write to the eventfd,
// whatever its count, so that is never read.
func (q *Queue) reap() {
	var done [64]completion
	var noWait unix.Timespec
	// The eventfd is never closed and has no deadline, so the read cannot fail.
	_ = q.signal.Read(func(uintptr) (idle bool) {
		for n := len(done); n == len(done); {
			got, _, errno := unix.RawSyscall6(unix.SYS_IO_GETEVENTS, q.context, 0, uintptr(len(done)),
				uintptr(unsafe.Pointer(&done[0])), uintptr(unsafe.Pointer(&noWait)), 0)
			if errno == 0 { // otherwise a signal has interrupted the call
				n = int(got)
				q.complete(done[:n])
			}
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		q.reaping = len(q.free) < Slots
		return !q.reaping
	})
}
