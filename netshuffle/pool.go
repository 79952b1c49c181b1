package netshuffle

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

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
	transfers chan struct{}
	calls     sync.WaitGroup

	mu     sync.Mutex
	peers  map[string]*peer
	idle   []*receiver // the longest idle first
	closed bool
}

// peer is one life of another node.
type peer struct {
	address   string
	transfers chan struct{}
	load      *semaphore.Weighted // bounds the bytes under way
	alive     context.Context
	end       context.CancelCauseFunc
}

func newPool(endpoint link.Endpoint, b budget, maxIdle time.Duration) *pool {
	return &pool{
		endpoint: endpoint, budget: b, maxIdle: maxIdle,
		transfers: make(chan struct{}, b.transfers),
		peers:     map[string]*peer{},
	}
}

// call runs exchange on a link to address, more than once if a link turns out
// to be stale or the peer to be busy.
func (p *pool) call(ctx context.Context, address string, load int64, exchange func(*receiver) error) error {
	to := p.enter(address)
	if to == nil {
		return errClosed
	}
	defer p.calls.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(to.alive, func() { cancel(context.Cause(to.alive)) })()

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
			select {
			case <-time.After(pause/2 + rand.N(pause/2)):
			case <-ctx.Done():
			}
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

// attempt reports as stale a link that the peer had closed while it was idle.
func (p *pool) attempt(ctx context.Context, to *peer, exchange func(*receiver) error) (stale bool, err error) {
	if !acquire(ctx, p.transfers) {
		return false, ctx.Err()
	}
	defer func() { <-p.transfers }()
	r, surplus := p.take(to)
	closeAll(surplus)
	reused := r != nil
	if !reused {
		conn, err := p.endpoint.Dial(ctx, to.address)
		if err != nil {
			return false, err
		}
		r = &receiver{conn: conn, peer: to, signer: link.NewSigner(conn.Key)}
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

func (p *pool) enter(address string) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	p.calls.Add(1)
	to := p.peers[address]
	if to == nil {
		to = &peer{
			address: address, transfers: make(chan struct{}, p.budget.perPeer),
			load: semaphore.NewWeighted(fullLoad * int64(p.budget.allowances)),
		}
		to.alive, to.end = context.WithCancelCause(context.Background())
		p.peers[address] = to
	}
	return to
}

// take returns an idle link to a peer, if there is one, and the links that must
// close: to make room, or because a firewall may have forgotten them by now.
func (p *pool) take(to *peer) (r *receiver, surplus []*receiver) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, candidate := range slices.Backward(p.idle) {
		if candidate.peer == to && time.Since(candidate.idleSince) < p.maxIdle {
			r, p.idle = candidate, slices.Delete(p.idle, i, i+1)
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
	if r.peer.alive.Err() != nil {
		return false
	}
	r.idleSince = time.Now()
	p.idle = append(p.idle, r)
	return true
}

func (p *pool) forget(address string) {
	p.mu.Lock()
	if to := p.peers[address]; to != nil {
		to.end(errForgotten)
		delete(p.peers, address)
	}
	dead := p.removeDead()
	p.mu.Unlock()
	closeAll(dead)
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	for _, to := range p.peers {
		to.end(errClosed)
	}
	dead := p.removeDead()
	p.mu.Unlock()
	closeAll(dead)
	p.calls.Wait()
}

func (p *pool) removeDead() (dead []*receiver) {
	p.idle = slices.DeleteFunc(p.idle, func(r *receiver) bool {
		if r.peer.alive.Err() == nil {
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
