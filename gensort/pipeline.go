package gensort

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// pipeline works on blocks in parallel, but starts and finishes them one at a time and in order.
// It reuses a fixed set of blocks, which begin as zero values.
type pipeline[Block any] struct {
	start  func(*Block) (more bool, err error)
	work   func(*Block) error
	finish func(*Block) error
}

// blocksInFlight returns more blocks than threads, so that each thread has work while other blocks wait to be finished.
func blocksInFlight(threads int) int { return threads + threads/4 + 2 }

// usableThreads returns the number of threads for a Threads option. More threads than cores would only take memory.
func usableThreads(option int) int {
	cores := runtime.GOMAXPROCS(0)
	if option <= 0 {
		return cores
	}
	return min(option, cores)
}

func (p pipeline[Block]) run(ctx context.Context, threads int) error {
	type job struct {
		block Block
		done  chan error
	}
	// No send blocks, as each channel has room for every job.
	jobs := blocksInFlight(threads)
	free := make(chan *job, jobs)
	todo := make(chan *job, jobs)
	inOrder := make(chan *job, jobs)
	for range jobs {
		free <- &job{done: make(chan error, 1)}
	}
	group, ctx := errgroup.WithContext(ctx)
	for range threads {
		group.Go(func() error {
			for j := range todo {
				err := context.Cause(ctx)
				if err == nil {
					err = p.work(&j.block)
				}
				j.done <- err
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(free)
		for j := range inOrder {
			if err := <-j.done; err != nil {
				return err
			}
			if err := p.finish(&j.block); err != nil {
				return err
			}
			free <- j
		}
		return context.Cause(ctx)
	})
	group.Go(func() error {
		defer close(todo)
		defer close(inOrder)
		for j := range free {
			if more, err := p.start(&j.block); err != nil || !more {
				return err
			}
			todo <- j
			inOrder <- j
		}
		return nil
	})
	return group.Wait()
}

// oneAtATime makes a progress function, which may be nil, safe to call from any goroutine.
func oneAtATime(progress func(bytes int64)) func(bytes int64) {
	if progress == nil {
		return func(int64) {}
	}
	var mu sync.Mutex
	return func(bytes int64) {
		mu.Lock()
		defer mu.Unlock()
		progress(bytes)
	}
}
