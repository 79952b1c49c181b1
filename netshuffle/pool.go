package netshuffle

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// The bounds of the pause after a peer has said that it is busy.
const (
	firstPause   = 4 * time.Millisecond
	longestPause = 2 * time.Second
)

// fullLoad is the load of a request that uses the throttle's whole allowance.
const fullLoad = 1 << 16

var errForgotten = errors.New("the peer has died or restarted")

// pool lends out dialled links, each for one call at a time.
type pool struct {
	endpoint  link.Endpoint
	budget    budget
	maxIdle   time.Duration
	started   time.Time
	transfers chan struct{}
	calls     sync.WaitGroup

	mu     sync.Mutex
	paths  map[string]*path
	turn   int         // counts calls, so that paths that are equally busy take turns
	idle   []*receiver // the longest idle first
	closed bool
}

// path leads to one incarnation of another node, by one of that node's addresses.
type path struct {
	address   string
	transfers chan struct{}
	throttle  throttle
	load      *semaphore.Weighted // bounds the bytes under way
	calls     atomic.Int64        // under way or waiting
	silence   silenceClock
	alive     context.Context
	end       context.CancelCauseFunc
}

func newPool(endpoint link.Endpoint, b budget, maxIdle time.Duration) *pool {
	return &pool{
		endpoint: endpoint, budget: b, maxIdle: maxIdle, started: time.Now(),
		transfers: make(chan struct{}, b.transfers),
		paths:     map[string]*path{},
	}
}

func (p *pool) now() time.Duration { return time.Since(p.started) }

// call runs exchange, which fetches size bytes, on a link to peer.
func (p *pool) call(ctx context.Context, peer string, size int, exchange func(*receiver) error) error {
	to := p.enter(peer)
	if to == nil {
		return fmt.Errorf("shuffle with %s: %w", peer, errClosed)
	}
	defer p.calls.Done()
	defer to.calls.Add(-1)
	if err := p.callBy(ctx, to, size, exchange); err != nil {
		return fmt.Errorf("shuffle with %s: %w", to.address, err)
	}
	return nil
}

// callBy runs exchange more than once if a link turns out to be stale or the peer to be busy.
func (p *pool) callBy(ctx context.Context, to *path, size int, exchange func(*receiver) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(to.alive, func() { cancel(context.Cause(to.alive)) })()

	allowance := to.throttle.limit()
	load := fullLoad * int64(min(size, allowance)) / int64(allowance)
	if to.load.Acquire(ctx, load) != nil {
		return context.Cause(ctx)
	}
	defer to.load.Release(load)
	if !acquire(ctx, to.transfers) {
		return context.Cause(ctx)
	}
	defer func() { <-to.transfers }()
	for pause := firstPause; ctx.Err() == nil; {
		stale, err := p.attempt(ctx, to, exchange)
		switch {
		case err == nil:
			return nil
		case link.Refused(err):
			parallel.Pause(ctx, pause/2+rand.N(pause/2))
			pause = min(2*pause, longestPause)
		case !stale && ctx.Err() == nil:
			return err
		}
	}
	return context.Cause(ctx)
}

func acquire(ctx context.Context, tokens chan<- struct{}) bool {
	select {
	case tokens <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// attempt runs exchange once. It reports stale if it used an idle link that the peer had closed meanwhile.
func (p *pool) attempt(ctx context.Context, to *path, exchange func(*receiver) error) (stale bool, err error) {
	if !acquire(ctx, p.transfers) {
		return false, ctx.Err()
	}
	defer func() { <-p.transfers }()
	to.silence.beginCall(p.now())
	defer func() {
		_, unserved := errors.AsType[*StoreError](err)
		to.silence.endCall(p.now(), err == nil || unserved || link.Refused(err))
	}()
	r, surplus := p.take(to)
	closeAll(surplus)
	reused := r != nil
	if !reused {
		conn, err := p.endpoint.Dial(ctx, to.address)
		if err != nil {
			return false, err
		}
		to.silence.hear(p.now())
		conn.OnBytes = func(at time.Time) { to.silence.hear(at.Sub(p.started)) }
		r = &receiver{conn: conn, path: to, signer: link.NewSigner(conn.Key)}
	}
	stop := context.AfterFunc(ctx, r.conn.Close)
	err = exchange(r)
	stale = reused && !r.answered && !errors.Is(err, link.ErrSilent)
	stillOpen := stop()
	kept := stillOpen && r.inStep && p.keep(r)
	if !kept {
		r.conn.Close()
	}
	return stale, err
}

// enter begins a call on the least busy path to a peer, so that a faster network gets more of the calls.
func (p *pool) enter(peer string) (to *path) {
	addresses := strings.Split(peer, ",")
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	p.turn++
	for i := range addresses {
		candidate := p.pathTo(addresses[(p.turn+i)%len(addresses)])
		if to == nil || candidate.calls.Load() < to.calls.Load() {
			to = candidate
		}
	}
	p.calls.Add(1)
	to.calls.Add(1)
	return to
}

func (p *pool) pathTo(address string) *path {
	to := p.paths[address]
	if to == nil {
		to = &path{
			address: address, transfers: make(chan struct{}, p.budget.perPeer), throttle: throttle{size: allowanceStep},
			load:    semaphore.NewWeighted(fullLoad * int64(p.budget.allowances)),
			silence: silenceClock{maxGap: p.maxIdle / 2},
		}
		to.alive, to.end = context.WithCancelCause(context.Background())
		p.paths[address] = to
	}
	return to
}

// take returns an idle link on a path, if there is one. It also returns the links that the caller must close, either to
// make room, or because they have been idle so long that a firewall may have forgotten them.
func (p *pool) take(to *path) (r *receiver, surplus []*receiver) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, candidate := range slices.Backward(p.idle) {
		if candidate.path == to && time.Since(candidate.idleSince) < p.maxIdle {
			r = candidate
			p.idle = slices.Delete(p.idle, i, i+1)
			break
		}
	}
	room := p.budget.links - len(p.transfers)
	for len(p.idle) > room || len(p.idle) > 0 && time.Since(p.idle[0].idleSince) >= p.maxIdle {
		surplus = append(surplus, p.idle[0])
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	return r, surplus
}

func (p *pool) keep(r *receiver) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.path.alive.Err() != nil {
		return false
	}
	r.idleSince = time.Now()
	p.idle = append(p.idle, r)
	return true
}

func (p *pool) forget(address string) {
	p.mu.Lock()
	if to := p.paths[address]; to != nil {
		to.end(errForgotten)
		delete(p.paths, address)
	}
	dead := p.removeDead()
	p.mu.Unlock()
	closeAll(dead)
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	for _, to := range p.paths {
		to.end(errClosed)
	}
	dead := p.removeDead()
	p.mu.Unlock()
	closeAll(dead)
	p.calls.Wait()
}

func (p *pool) removeDead() (dead []*receiver) {
	p.idle = slices.DeleteFunc(p.idle, func(r *receiver) bool {
		if r.path.alive.Err() == nil {
			return false
		}
		dead = append(dead, r)
		return true
	})
	return dead
}

func closeAll(receivers []*receiver) {
	var closing sync.WaitGroup
	for _, r := range receivers {
		closing.Go(r.conn.Close)
	}
	closing.Wait()
}
