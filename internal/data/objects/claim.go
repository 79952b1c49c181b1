package objects

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/parallel"
)

// A store has no locks, and not every store has conditions, so a claim needs only listings that show every finished
// write. A process writes an empty object of its own, and holds the claim if a listing then shows no other. Of two
// processes that write at once, at least one sees the other, withdraws, and tries again after a random pause.
//
// The holder shows that it is alive by replacing its object with one that has the next number. A contender removes an
// object that stays for claimTimeout, or whose process it knows to have ended. No two clocks are compared. The keys are
//
//	DIR/.dsort-claim-NAME-OWNER.HOST.PID.RANDOM.NUMBER
//
// where NAME, OWNER and HOST are hashes. A higher number sorts later, so a listing cannot miss both objects of a
// renewal.
const (
	claimRenewal = 2 * time.Second
	claimTimeout = 10 * time.Second
	claimPoll    = 200 * time.Millisecond
)

// ErrClaimed says that another job holds a claim.
var ErrClaimed = errors.New("another job is writing there; wait for it to end, or write to another place")

// Claim keeps other dsort processes from writing the same keys.
type Claim struct {
	store  Store
	keys   location.Object
	prefix location.Object // of the objects of all who want the claim
	holder claimant
	stop   func()

	mu     sync.Mutex
	number int
	lost   bool
}

// claimant is who has written a claim's object.
type claimant struct{ owner, host, pid, random string }

func (c claimant) String() string { return c.owner + "." + c.host + "." + c.pid + "." + c.random + "." }

func parseClaimant(name string) claimant {
	var fields [4]string
	copy(fields[:], strings.Split(name, "."))
	return claimant{fields[0], fields[1], fields[2], fields[3]}
}

func hashOf(text string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // it cannot fail
	return strconv.FormatUint(hash.Sum64(), 36)
}

// thisHost is the same for processes that see each other's ids. It is empty on a system that cannot tell.
var thisHost = sync.OnceValue(func() string {
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if boot := meter.BootID(); err == nil && boot != "" {
		return hashOf(boot + namespace)
	}
	return ""
})

func (c claimant) hasEnded() bool {
	pid, err := strconv.Atoi(c.pid)
	return err == nil && c.host != "" && c.host == thisHost() && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}

// Claim claims a key, or a prefix of keys, against all who name it in the same way. It fails with ErrClaimed if a live
// process holds it, unless that has the same owner, as the earlier master of a resumed job has. The caller must call
// Release. The claim outlasts the store's context.
func (s Store) Claim(keys location.Object, owner string) (*Claim, error) {
	dir, name := path.Split(keys.Key)
	prefix := fmt.Sprintf("%s%sclaim-%08x-", dir, HiddenPrefix, crc32.ChecksumIEEE([]byte(name)))
	c := &Claim{store: s, keys: keys, prefix: keys.WithKey(prefix)}
	if err := c.contend(hashOf(owner)); err != nil {
		return nil, err
	}
	renewing, cancel := context.WithCancel(context.WithoutCancel(s.Context))
	var renewer sync.WaitGroup
	renewer.Go(func() {
		s.Context = renewing
		finishing, done := s.ForCleanUp() // a write that was cut short could arrive after the release
		defer done()
		for parallel.Pause(renewing, claimRenewal) {
			_ = c.renew(finishing) // the job meets the same failures, and Check tells of a loss
		}
	})
	c.stop = func() {
		cancel()
		renewer.Wait()
	}
	return c, nil
}

func (c *Claim) own() location.Object { return c.prefix.WithKey(c.prefix.Key + c.holder.String()) }

func (c *Claim) object(number int) location.Object {
	return c.prefix.WithKey(fmt.Sprintf("%s%09d", c.own().Key, number))
}

// sighting is when a contender first saw the object of another.
type sighting struct {
	key string
	at  time.Time
}

func (c *Claim) contend(owner string) error {
	seen := map[claimant]sighting{}
	for {
		c.holder = claimant{owner, thisHost(), strconv.Itoa(os.Getpid()), strconv.FormatUint(rand.Uint64(), 36)}
		others, err := c.store.all(c.prefix)
		if err != nil {
			return err
		}
		if len(others) == 0 {
			if won, err := c.bid(); won || err != nil {
				return err
			}
		}
		for _, other := range others {
			if err := c.watch(other.Key, seen); err != nil {
				return err
			}
		}
		if !parallel.Pause(c.store.Context, rand.N(claimPoll)) {
			return context.Cause(c.store.Context)
		}
	}
}

// bid writes the claim's first object, and withdraws it unless it is the only one.
func (c *Claim) bid() (won bool, _ error) {
	var all []Info
	err := c.store.Put(c.object(0), nil)
	if err == nil {
		all, err = c.store.all(c.prefix)
	}
	switch {
	case err == nil && len(all) == 1 && all[0].Key == c.object(0).Key:
		return true, nil
	case err == nil && len(all) == 0:
		err = fmt.Errorf("cannot claim %v: the store does not list an object that it has just taken", c.keys)
	}
	cleaning, done := c.store.ForCleanUp()
	defer done()
	if err != nil {
		_ = cleaning.Erase(c.object(0)) // its error would most likely repeat err
		return false, err
	}
	return false, cleaning.Erase(c.object(0))
}

// watch removes another's object if that is stale, and fails if it has been renewed.
func (c *Claim) watch(key string, seen map[claimant]sighting) error {
	other := parseClaimant(strings.TrimPrefix(key, c.prefix.Key))
	first, wasSeen := seen[other]
	switch {
	case other.owner == c.holder.owner || other.hasEnded():
	case !wasSeen || key > first.key && time.Since(first.at) < claimRenewal/2:
		// A holder that died within a renewal has left two objects, and one listing shows both.
		seen[other] = sighting{key, time.Now()}
		return nil
	case key > first.key:
		return fmt.Errorf("cannot write %v: %w", c.keys, ErrClaimed)
	case time.Since(first.at) < claimTimeout:
		return nil
	}
	return c.store.Erase(c.prefix.WithKey(key))
}

// renew writes the next object before it looks for the last one. If the last one is still there, whoever removes it
// later will see the next.
func (c *Claim) renew(s Store) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lost {
		return nil
	}
	last, next := c.object(c.number), c.object(c.number+1)
	if err := s.Put(next, nil); err != nil {
		return err
	}
	if err := c.check(s); c.lost {
		return s.Erase(next)
	} else if err != nil {
		return err
	}
	c.number++
	return s.Erase(last)
}

func (c *Claim) check(s Store) (err error) {
	if !c.lost {
		_, err = s.Head(c.object(c.number))
		c.lost = errors.Is(err, fs.ErrNotExist)
	}
	if c.lost {
		return fmt.Errorf("the claim on %v was taken over while this job was silent: %w", c.keys, ErrClaimed)
	}
	return err
}

// Check fails with ErrClaimed if another process has taken the claim over. It makes its request through s.
func (c *Claim) Check(s Store) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.check(s)
}

// Stop ends the renewals, so that nothing waits for one that stalls. Only Check and Release may follow.
func (c *Claim) Stop() { c.stop() }

// Release gives the claim up. It makes its requests through s.
func (c *Claim) Release(s Store) error {
	c.stop()
	return UnlessVersionsStay(s.RemoveAll(c.own()))
}
