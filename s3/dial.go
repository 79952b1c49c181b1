package s3

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// An address gets addressTimeout to connect. One that fails is left out for addressRest.
	addressTimeout = 2 * time.Second
	addressRest    = time.Minute
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// spreader deals connections to the addresses of a store's name in turn. Go's dialer takes the first address that
// answers, which would put all of a worker's connections, and often all workers, on one of the store's servers.
type spreader struct {
	dial   dialFunc
	lookUp func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu      sync.Mutex
	turn    int
	resting map[netip.Addr]time.Time // until when
}

func newSpreader(dial dialFunc) *spreader {
	// Each process starts elsewhere, so that their first connections are spread too.
	return &spreader{
		dial: dial, lookUp: net.DefaultResolver.LookupNetIP, turn: rand.N(1 << 16), resting: map[netip.Addr]time.Time{},
	}
}

// DialContext looks the name up each time, since S3 gives other addresses every few seconds.
func (s *spreader) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	all, _ := s.lookUp(ctx, "ip", host) // the last dial reports a name that is not found
	if chosen, ok := s.choose(all); ok {
		brief, cancel := context.WithTimeout(ctx, addressTimeout)
		defer cancel()
		conn, err := s.dial(brief, network, net.JoinHostPort(chosen.String(), port))
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		s.rest(chosen)
	}
	return s.dial(ctx, network, address)
}

// choose keeps to the family of the first address, which the resolver has found that this host can reach.
func (s *spreader) choose(all []netip.Addr) (netip.Addr, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for address, until := range s.resting {
		if time.Now().After(until) {
			delete(s.resting, address)
		}
	}
	var usable []netip.Addr
	for _, address := range all {
		address = address.Unmap()
		if _, rests := s.resting[address]; !rests && (len(usable) == 0 || address.Is4() == usable[0].Is4()) {
			usable = append(usable, address)
		}
	}
	if len(all) < 2 || len(usable) == 0 {
		return netip.Addr{}, false
	}
	slices.SortFunc(usable, netip.Addr.Compare) // a name server may rotate its answer as fast as the turn does
	s.turn++
	return usable[s.turn%len(usable)], true
}

func (s *spreader) rest(address netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resting[address] = time.Now().Add(addressRest)
}
