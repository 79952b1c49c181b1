package loan

import (
	"context"
	"errors"
	"net/rpc"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/objects"
)

// refreshInterval is how old an agent's loan may be when its launcher ends.
const refreshInterval = 5 * time.Second

// reserve holds the latest loan of a lender.
type reserve struct {
	lender  objects.Lender
	refresh sync.Once

	mu      sync.Mutex
	loan    objects.Loan
	takenAt time.Time
}

// Outlasting returns a lender that gives its last loan again once the launcher has gone. An agent clears the store
// only then, and may have made no request for hours. So from its first loan on, it keeps asking for the latest.
func Outlasting(lender objects.Lender) objects.Lender { return (&reserve{lender: lender}).lend }

func (r *reserve) lend(ctx context.Context) (objects.Loan, error) {
	loan, err := r.ask(ctx)
	if loan.Token != "" && !loan.IsFinal {
		r.refresh.Do(func() { go r.keepAsking() })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !hasGone(err) || r.loan.Token == "" {
		return loan, err
	}
	if loan = r.loan; loan.Left > 0 {
		loan.Left = max(loan.Left-time.Since(r.takenAt), time.Nanosecond)
	}
	return loan, nil
}

func (r *reserve) ask(ctx context.Context) (objects.Loan, error) {
	loan, err := r.lender(ctx)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.loan = loan
		r.takenAt = time.Now()
	}
	return loan, err
}

func (r *reserve) keepAsking() {
	for err := error(nil); !hasGone(err); _, err = r.ask(context.Background()) {
		time.Sleep(refreshInterval)
	}
}

// hasGone tells a launcher that has not answered from one that has answered with an error.
func hasGone(err error) bool {
	_, isAnswer := errors.AsType[rpc.ServerError](err)
	return err != nil && !isAnswer
}
