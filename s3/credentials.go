package s3

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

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

// keyring holds a process's credentials, and renews them. The SDK's cache would fail a request if a renewal did,
// although the old credentials still held, and would never read a file of credentials again.
type keyring struct {
	// fetch asks the host's own variables, files and roles anew.
	fetch func(context.Context) (aws.Credentials, error)
	// fetching is held during a renewal, which only the requests that have been refused wait for.
	fetching sync.Mutex

	mu                 sync.Mutex
	current            aws.Credentials
	fetchedAt, renewAt time.Time // renewAt is zero for credentials that name no end
	failure            error     // of the last renewal
	// lent are the launcher's temporary credentials. They serve a host whose own are missing, or are refused at once.
	lent aws.Credentials
	// accepted says that the store has taken a request of this process.
	accepted bool
}

func newKeyring(fetch func(context.Context) (aws.Credentials, error)) (*keyring, error) {
	k := &keyring{fetch: fetch, lent: aws.Credentials{
		AccessKeyID:     os.Getenv(objects.Lent + objects.KeyVariable),
		SecretAccessKey: os.Getenv(objects.Lent + objects.SecretVariable),
		SessionToken:    os.Getenv(objects.Lent + objects.TokenVariable),
	}}
	k.renew(context.Background())
	switch {
	case k.failure == nil:
	case k.lent.HasKeys():
		k.current = k.lent
	default:
		return nil, fmt.Errorf("no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_PROFILE (%w)", k.failure)
	}
	return k, nil
}

// Retrieve never fails. Only the store can tell whether credentials that could not be renewed are still good.
func (k *keyring) Retrieve(ctx context.Context) (aws.Credentials, error) {
	k.mu.Lock()
	isDue := !k.renewAt.IsZero() && !time.Now().Before(k.renewAt)
	k.mu.Unlock()
	if isDue && k.fetching.TryLock() {
		k.renew(ctx)
		k.fetching.Unlock()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.current, nil
}

func (k *keyring) renew(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	fresh, err := k.fetch(ctx)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fetchedAt = time.Now()
	k.failure = innermost(err)
	if err == nil {
		k.current = fresh
	}
	k.renewAt = time.Time{}
	if k.current.CanExpire {
		left := time.Until(k.current.Expires)
		k.renewAt = k.fetchedAt.Add(max(left-renewAhead, left/2, renewalPause))
	}
}

func (k *keyring) accept() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accepted = true
}

// refuse takes the store's refusal of a request with a token, and reports whether another attempt may have better ones.
func (k *keyring) refuse(ctx context.Context, token string, why refusal) (tryAgain bool) {
	k.fetching.Lock()
	defer k.fetching.Unlock()
	k.mu.Lock()
	if !k.accepted && k.lent.HasKeys() {
		k.current = k.lent
		k.renewAt = time.Time{}
	}
	mayRenew := why != denied && token != "" && token == k.current.SessionToken && token != k.lent.SessionToken
	isDue := time.Since(k.fetchedAt) >= renewalPause
	k.mu.Unlock()
	if mayRenew && isDue {
		k.renew(ctx)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	// Whoever renews a file or a role may be late, so a job that is under way waits. Nobody can renew a variable.
	mayCome := why == expired && mayRenew && k.accepted && token != os.Getenv(objects.TokenVariable)
	return mayCome || token != k.current.SessionToken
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
