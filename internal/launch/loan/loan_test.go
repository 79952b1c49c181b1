package loan

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsort/dsort/internal/data/objects"
)

func TestAnIdleAgentIsLeftWithTheLatestLoan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		launcher, agent := net.Pipe()
		go Serve(launcher, func(context.Context) (objects.Loan, error) {
			switch elapsed := time.Since(start); {
			case elapsed < time.Minute:
				return objects.Loan{Token: "old", Left: time.Minute}, nil
			case elapsed < 2*time.Minute:
				return objects.Loan{}, errors.New("the issuer is down")
			}
			return objects.Loan{Token: "new", Left: time.Hour}, nil
		})
		borrow := Outlasting(LenderAt(func() io.ReadWriteCloser { return agent }))
		if loan, err := borrow(t.Context()); loan.Token != "old" {
			t.Errorf("at first: got %+v, %v", loan, err)
		}
		time.Sleep(time.Minute)
		if _, err := borrow(t.Context()); err == nil || err.Error() != "the issuer is down" {
			t.Errorf("while the issuer is down: got %v", err)
		}
		time.Sleep(2 * time.Minute)
		if err := launcher.Close(); err != nil {
			t.Error(err)
		}
		time.Sleep(10 * time.Minute)
		loan, err := borrow(t.Context())
		if loan.Token != "new" || (50*time.Minute-loan.Left).Abs() > refreshInterval {
			t.Errorf("after the launcher's end: got %+v, %v", loan, err)
		}
	})
}
