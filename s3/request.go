package s3

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/measure/meter"
)

const (
	tokenHeader = "X-Amz-Security-Token"

	// An attempt stalls if no byte moves for this part of the store's timeout. Each stall doubles that limit.
	stallPart    = 8
	leastStall   = 200 * time.Millisecond
	longestPause = 10 * time.Second
	// A store that has never answered gets only so many attempts, and so much time. Its address is most likely wrong.
	attemptsAtFirst = 4
	timeoutAtFirst  = 15 * time.Second
)

var errStalled = errors.New("the request made no progress")

// server is the store that a process talks to.
type server struct {
	sdk         *sdk.Client
	keys        *keyring
	hasAnswered atomic.Bool
}

// request is the objects.Client for one request. The SDK makes the attempts. The request serves it as its retryer, to
// say when to give up, and as its HTTP client, to count each attempt and to end one that stalls. The SDK has no limit
// on the time without progress, only on the whole time, which would have to depend on the link's speed.
type request struct {
	aws.RetryerV2
	*server
	store objects.Store
	http  sdk.HTTPClient
	// slow says that the store may work for the whole timeout before it answers.
	slow bool
	// completes says that the request completes an upload, which no attempt can do after a conflict.
	completes bool
	// token is the session token of the latest attempt, which tells its credentials from those before and after.
	token string
	// inSession says that the attempt had the keys of a directory bucket's session, which the SDK renews itself.
	inSession bool
	stalls    int
	// waited adds up stalls and pauses. It is not read off a clock, so a process that was suspended blames nobody.
	waited time.Duration
}

func (s *server) newRequest(store objects.Store) *request {
	return &request{server: s, store: store, RetryerV2: retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = math.MaxInt32 // RetryDelay sets the limit
		o.BaseDelay = objects.FirstPause
		o.MaxBackoff = min(longestPause, store.StallTimeout)
		o.Throttles = nil              // they would start with a pause of a second
		o.RateLimiter = ratelimit.None // it would fail a job whose store is busy for a while
	})}
}

// use puts the request in charge of one call of the SDK.
func (r *request) use(o *sdk.Options) {
	r.http = o.HTTPClient
	o.HTTPClient = r
	o.Retryer = r
	o.APIOptions = append(o.APIOptions, signPortably)
	r.watchSessions(o)
}

// signPortably leaves out what Google's store does not take: the SDK's parameter x-id, which no store needs, and a
// signature that covers Accept-Encoding, which Google's front end changes. Do adds that header to the signed request.
func signPortably(stack *middleware.Stack) error {
	_, _ = stack.Finalize.Remove("DisableAcceptEncodingGzip") // an operation without this step sets no such header
	return stack.Build.Add(middleware.BuildMiddlewareFunc("DropOperationName", dropOperationName), middleware.After)
}

func dropOperationName(
	ctx context.Context, in middleware.BuildInput, next middleware.BuildHandler,
) (middleware.BuildOutput, middleware.Metadata, error) {
	if attempt, ok := in.Request.(*smithyhttp.Request); ok {
		query := attempt.URL.Query()
		query.Del("x-id")
		attempt.URL.RawQuery = query.Encode() // the signer encodes it again, in its own way
	}
	return next.HandleBuild(ctx, in)
}

func (r *request) IsErrorRetryable(err error) bool {
	if why := refusalIn(err); why != notRefused && r.store.Context.Err() == nil {
		return !r.inSession && r.keys.refuse(r.store.Context, r.token, why)
	}
	err = explain(err)
	return r.store.Context.Err() == nil &&
		(errors.Is(err, errTransient) || errors.Is(err, objects.ErrConflict) && !r.completes)
}

func (r *request) stallLimit() time.Duration {
	return max(r.store.StallTimeout/stallPart, leastStall) << r.stalls
}

// RetryDelay returns the pause before the next attempt, or the request's error if there is to be none.
func (r *request) RetryDelay(attempts int, failure error) (time.Duration, error) {
	if errors.Is(failure, errStalled) {
		r.waited += r.stallLimit()
		r.stalls++
	}
	timeout := r.store.StallTimeout
	switch {
	case !r.hasAnswered.Load() && (attempts >= attemptsAtFirst || r.waited >= min(timeoutAtFirst, timeout)):
		return 0, fmt.Errorf("%w; check AWS_ENDPOINT_URL and AWS_REGION", explain(failure))
	case r.waited >= timeout:
		err := explain(failure)
		if refusalIn(failure) != notRefused {
			err = r.keys.withFailure(err)
		}
		return 0, fmt.Errorf("after %d tries within %v (--stall-timeout): %w", attempts, timeout, err)
	}
	r.store.Counter.Add(meter.StoreCounters{Retries: 1})
	pause, err := r.RetryerV2.RetryDelay(attempts, failure)
	r.waited += pause
	return pause, err
}

// priceOf counts an attempt as stores charge for it.
func priceOf(attempt *http.Request) meter.StoreCounters {
	switch {
	case attempt.Method == http.MethodDelete || attempt.URL.Query().Has("delete"):
		return meter.StoreCounters{Others: 1}
	case attempt.Method == http.MethodHead || attempt.Header.Get("Range") != "":
		return meter.StoreCounters{Gets: 1}
	}
	return meter.StoreCounters{Puts: 1}
}

// Do makes one attempt.
func (r *request) Do(attempt *http.Request) (*http.Response, error) {
	r.store.Counter.Add(priceOf(attempt))
	r.token = attempt.Header.Get(tokenHeader)
	r.inSession = attempt.Header.Get("X-Amz-S3session-Token") != ""
	limit := r.stallLimit()
	if r.slow {
		limit = max(limit, r.store.StallTimeout)
	}
	ctx, cancel := context.WithCancelCause(attempt.Context())
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("%w for %v", errStalled, limit)) })
	defer timer.Stop()
	attempt = attempt.WithContext(ctx)
	attempt.Header.Set("Accept-Encoding", "identity") // see signPortably
	if attempt.Method == http.MethodPut && attempt.Body != nil {
		attempt.Body = sentBody{attempt.Body, func(bytes int) {
			timer.Reset(limit)
			r.store.Counter.Add(meter.StoreCounters{Written: int64(bytes)})
		}}
	}
	response, err := r.http.Do(attempt)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	r.hasAnswered.Store(true)
	if response.StatusCode < http.StatusMultipleChoices || response.StatusCode == http.StatusNotFound {
		r.keys.accept()
	}
	body := &receivedBody{bufio.NewReaderSize(response.Body, 1), response.Body, timer, limit, cancel}
	response.Body = body
	// A read that brings no byte has failed here, where the SDK tries it again. Any other one has made progress.
	if attempt.Header.Get("Range") != "" && response.StatusCode < http.StatusMultipleChoices {
		if _, err := body.buffer.Peek(1); err != nil {
			_ = body.Close() // it was only read
			return nil, &url.Error{Err: fmt.Errorf("the body ended early: %w", err)}
		}
	}
	return response, nil
}

// sentBody reports its progress. The SDK lets nothing read it once the attempt has ended.
type sentBody struct {
	io.ReadCloser
	onRead func(bytes int)
}

func (b sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.onRead(n)
	return n, err
}

// receivedBody ends its attempt if a read stalls. The caller may take its time between two reads.
type receivedBody struct {
	buffer *bufio.Reader
	source io.Closer
	timer  *time.Timer
	limit  time.Duration
	cancel context.CancelCauseFunc
}

func (b *receivedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	defer b.timer.Stop()
	return b.buffer.Read(p)
}

func (b *receivedBody) Close() error {
	defer b.cancel(nil)
	return b.source.Close()
}
