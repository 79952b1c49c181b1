package s3

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"

	"github.com/dsort/dsort/internal/data/objects"
)

const (
	// Credentials are renewed renewAhead before their end, or in the middle of a shorter life. That outlasts a slow
	// request, a clock that is behind, and a short outage of their issuer.
	renewAhead = 5 * time.Minute
	// renewalPause keeps a process's many requests from flooding the issuer.
	renewalPause = time.Second
	fetchTimeout = time.Minute
)

// fromVariables is the Source of credentials that come from the environment.
const fromVariables = config.CredentialsSourceName

// isFinal reports whether nothing can renew the credentials.
func isFinal(c aws.Credentials) bool { return c.Source == fromVariables }

// keyring holds a process's credentials, and renews them. The SDK's cache would fail a request if a renewal did,
// although the old credentials still held, and would never read a file of credentials again.
type keyring struct {
	// firstLoan is set if the process has started with its launcher's credentials, for want of any of its own.
	firstLoan objects.Loan

	// fetching is held during a renewal, which only the requests that have been refused wait for.
	fetching sync.Mutex
	// fetchOwn asks the host's own variables, files and roles anew. fetch is that, or else asks the launcher.
	fetch, fetchOwn func(context.Context) (aws.Credentials, error)
	hasAsked        bool // the launcher

	mu                 sync.Mutex
	current            aws.Credentials
	fetchedAt, renewAt time.Time // renewAt is zero for credentials that name no end
	failure            error     // of the last renewal
	// accepted says that the store has taken a request of this process.
	accepted bool
}

func newKeyring(fetch func(context.Context) (aws.Credentials, error)) (_ *keyring, err error) {
	k := &keyring{fetch: fetch, fetchOwn: fetch}
	k.renew(context.Background())
	if k.failure == nil {
		return k, nil
	}
	missing := fmt.Errorf("no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
		"or AWS_PROFILE (%w)", k.failure)
	switch k.firstLoan, err = k.turnToLauncher(context.Background()); {
	case errors.Is(err, errNoLoan):
		return nil, missing
	case err != nil:
		return nil, fmt.Errorf("%w; %w", missing, err)
	}
	return k, nil
}

// turnToLauncher makes the launcher the source of credentials from now on, if it lends any.
func (k *keyring) turnToLauncher(ctx context.Context) (objects.Loan, error) {
	k.hasAsked = true
	loan, err := borrow(ctx)
	if err != nil {
		return objects.Loan{}, err
	}
	k.fetch = func(ctx context.Context) (aws.Credentials, error) {
		next, err := borrow(ctx)
		return credentialsOf(next), err
	}
	k.take(credentialsOf(loan), nil)
	return loan, nil
}

// turnToOwn follows the end of a loan that cannot be renewed. The host's own role may have failed only in passing.
func (k *keyring) turnToOwn(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if own, err := k.fetchOwn(ctx); err == nil {
		k.fetch = k.fetchOwn
		k.take(own, nil)
	}
}

// held returns the current credentials, and whether it is time to renew them ahead of their end.
func (k *keyring) held() (_ aws.Credentials, isDue bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.current, !k.renewAt.IsZero() && !time.Now().Before(k.renewAt)
}

// Retrieve never fails. Only the store can tell whether credentials that could not be renewed are still good.
func (k *keyring) Retrieve(ctx context.Context) (aws.Credentials, error) {
	if _, isDue := k.held(); isDue && k.fetching.TryLock() {
		k.renew(ctx)
		k.fetching.Unlock()
	}
	current, _ := k.held()
	return current, nil
}

// latest is Retrieve for a loan. A launcher sees no refusals, so it reads credentials that name no end each time.
// It fails if their renewal has failed, unless they are known to hold still.
func (k *keyring) latest(ctx context.Context) (aws.Credentials, error) {
	k.fetching.Lock()
	defer k.fetching.Unlock()
	if current, isDue := k.held(); isDue || !current.CanExpire && k.hasPaused() {
		k.renew(ctx)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.current.CanExpire && time.Now().Before(k.current.Expires) {
		return k.current, nil
	}
	return k.current, k.failure
}

func (k *keyring) hasPaused() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.fetchedAt) >= renewalPause
}

func (k *keyring) renew(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	fresh, err := k.fetch(ctx)
	// The SDK goes on to the host's role if it finds a file empty, as it may while another program rewrites that.
	if old, _ := k.held(); err == nil && old.HasKeys() && fresh.Source != old.Source {
		err = fmt.Errorf("%s has no keys any more", old.Source)
	}
	k.take(fresh, err)
}

// take stores the outcome of a fetch.
func (k *keyring) take(fresh aws.Credentials, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fetchedAt = time.Now()
	k.failure = withoutSecrets(innermost(err))
	if err == nil {
		k.current = fresh
	}
	k.renewAt = time.Time{}
	if k.current.CanExpire {
		left := time.Until(k.current.Expires)
		k.renewAt = k.fetchedAt.Add(max(left-renewAhead, left/2, renewalPause))
	}
}

// withoutSecrets replaces the SDK's error for a credential_process whose output is malformed, which quotes all of it.
func withoutSecrets(err error) error {
	_, isMalformed := errors.AsType[*processcreds.ProviderError](err)
	if isMalformed && strings.Contains(err.Error(), "process output:") {
		return errors.New("the output of the profile's credential_process is not the JSON that the AWS SDK expects")
	}
	return err
}

func (k *keyring) accept() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accepted = true
}

func (k *keyring) wasAccepted() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.accepted
}

// refuse takes the store's refusal of a request with a token, and reports whether another attempt may have better ones.
func (k *keyring) refuse(ctx context.Context, token string, why refusal) (tryAgain bool) {
	k.fetching.Lock()
	defer k.fetching.Unlock()
	if !k.wasAccepted() && !k.hasAsked {
		_, _ = k.turnToLauncher(ctx) // without a loan, the store's refusal is the error
	}
	if current, _ := k.held(); why == expired && token == current.SessionToken && isFinal(current) && k.hasAsked {
		k.turnToOwn(ctx)
	}
	current, _ := k.held()
	mayRenew := why != denied && token != "" && token == current.SessionToken && !isFinal(current)
	if mayRenew && k.hasPaused() {
		k.renew(ctx)
		current, _ = k.held()
	}
	// Whoever renews a file or a role may be late, so a job that is under way waits.
	mayCome := why == expired && mayRenew && k.wasAccepted()
	return mayCome || token != current.SessionToken
}

// withFailure adds to a request's error why the credentials could not be renewed, if that is so.
func (k *keyring) withFailure(err error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failure == nil {
		return err
	}
	return fmt.Errorf("%w (their renewal failed: %s)", err, k.failure.Error())
}
