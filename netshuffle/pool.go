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
	turn   int // counts calls, so that paths that are equally busy take turns
	idle   []pooled
	lent   int // links that calls are using or dialling
	closed bool
}

// pooled is a link that belongs to the pool.
type pooled struct {
	*receiver
	usage link.Usage
}

// path leads to one incarnation of another node, by one of that node's addresses.
type path struct {
	address   string
	transfers chan struct{}
	throttle  throttle
	load      *semaphore.Weighted // bounds the bytes under way
	calls     atomic.Int64        // under way or waiting
	raw       atomic.Bool         // the latest frame of data was not compressed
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
	reusable := false
	defer func() { p.giveBack(r, reusable) }()
	reused := r.receiver != nil
	if !reused {
		conn, err := p.endpoint.Dial(ctx, to.address)
		if err != nil {
			return false, err
		}
		to.silence.hear(p.now())
		conn.OnBytes = func(at time.Time) { to.silence.hear(at.Sub(p.started)) }
		r.receiver = &receiver{conn: conn, path: to, signer: link.NewSigner(conn.Key)}
		r.usage.Opened = time.Now()
	}
	stop := context.AfterFunc(ctx, r.conn.Close)
	err = exchange(r.receiver)
	stale = reused && !r.answered && !errors.Is(err, link.ErrSilent)
	stillOpen := stop()
	reusable = stillOpen && r.inStep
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

// take lends the caller a place for a link, with an idle link on the path if there is one. It also returns the links
// that the caller must close, because they are dead or to make room.
func (p *pool) take(to *path) (r pooled, surplus []pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lent++
	surplus = p.removeDead(time.Now())
	for i, candidate := range slices.Backward(p.idle) {
		if candidate.path == to {
			p.idle = slices.Delete(p.idle, i, i+1)
			return candidate, surplus
		}
	}
	if p.lent+len(p.idle) > p.budget.links {
		surplus = append(surplus, p.evict(time.Now()))
	}
	return pooled{}, surplus
}

// evict takes out one idle link. There is one whenever the pool is full, as there are no more transfers than links.
func (p *pool) evict(now time.Time) pooled {
	at := 0
	for i, candidate := range p.idle {
		if candidate.usage.ClosesBefore(p.idle[at].usage, now) {
			at = i
		}
	}
	victim := p.idle[at]
	p.idle = slices.Delete(p.idle, at, at+1)
	return victim
}

// giveBack ends what take began. It closes a link that cannot be used again.
func (p *pool) giveBack(r pooled, reusable bool) {
	p.mu.Lock()
	p.lent--
	kept := reusable && r.path.alive.Err() == nil
	if kept {
		r.usage.IdleSince = time.Now()
		p.idle = append(p.idle, r)
	}
	p.mu.Unlock()
	if !kept && r.receiver != nil {
		r.conn.Close()
	}
}

func (p *pool) forget(address string) {
	p.mu.Lock()
	if to := p.paths[address]; to != nil {
		to.end(errForgotten)
		delete(p.paths, address)
	}
	dead := p.removeDead(time.Now())
	p.mu.Unlock()
	closeAll(dead)
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	for _, to := range p.paths {
		to.end(errClosed)
	}
	dead := p.removeDead(time.Now())
	p.mu.Unlock()
	closeAll(dead)
	p.calls.Wait()
}

// removeDead takes out the links whose paths have ended, and those that have been idle so long that a firewall may have
// forgotten them.
func (p *pool) removeDead(now time.Time) (dead []pooled) {
	p.idle = slices.DeleteFunc(p.idle, func(r pooled) bool {
		if r.path.alive.Err() == nil && now.Sub(r.usage.IdleSince) < p.maxIdle {
			return false
		}
		dead = append(dead, r)
		return true
	})
	return dead
}

func closeAll(receivers []pooled) {
	var closing sync.WaitGroup
	for _, r := range receivers {
		closing.Go(r.conn.Close)
	}
	closing.Wait()
}
