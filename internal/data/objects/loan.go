package objects

import (
	"context"
	"sync/atomic"
	"time"
)

// Loan is a launcher's temporary credentials, for a host that has no use for its own. The zero value is no loan.
type Loan struct {
	Key, Secret, Token string
	// Left is how long the credentials still hold, or zero if they name no end. Two hosts' clocks need not agree.
	Left time.Duration
	// IsFinal says that nothing can renew the credentials.
	IsFinal bool
	// Region and Endpoint, unless empty, say which store the credentials are for.
	Region, Endpoint string
}

// Lender returns its latest credentials each time that it is asked.
type Lender func(context.Context) (Loan, error)

// NoLoan is the Lender that has nothing to lend.
func NoLoan(context.Context) (Loan, error) { return Loan{}, nil }

var (
	// ownLender is replaced in a program that links a client.
	ownLender Lender = NoLoan
	launcher  atomic.Pointer[Lender]
)

// UseLender sets what Lend calls. The client's package calls it from init.
func UseLender(lender Lender) { ownLender = lender }

// Lend returns the credentials that this process lends to the hosts that it has launched.
func Lend(ctx context.Context) (Loan, error) { return ownLender(ctx) }

// BorrowFrom sets the way to this process's launcher.
func BorrowFrom(lender Lender) { launcher.Store(&lender) }

// Borrow asks this process's launcher for credentials, if it has a launcher.
func Borrow(ctx context.Context) (Loan, error) {
	if lender := launcher.Load(); lender != nil {
		return (*lender)(ctx)
	}
	return NoLoan(ctx)
}
