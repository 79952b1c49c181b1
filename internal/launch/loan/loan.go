// Package loan carries a store's temporary credentials from a launcher to the processes on its hosts that ask for them.
//
// A worker asks its agent, and an agent asks the launcher. The credentials pass through no file, no variable and no
// socket that another process could open.
package loan

import (
	"context"
	"errors"
	"io"
	"net/rpc"
	"os"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/launch/process"
	"github.com/dsort/dsort/internal/parallel"
)

// answerTimeout bounds the work on a request, whose sender cannot cancel it.
const answerTimeout = time.Minute

// service has the shape that net/rpc asks of a receiver.
type service struct{ lender objects.Lender }

func (s service) Lend(_ struct{}, loan *objects.Loan) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	*loan, err = s.lender(ctx)
	return err
}

// Serve answers the requests on a connection, until that ends.
func Serve(conn io.ReadWriteCloser, lender objects.Lender) {
	server := rpc.NewServer()
	_ = server.RegisterName("Loan", service{lender}) // only a receiver of another shape fails
	server.ServeConn(conn)
}

// LenderAt returns the lender that serves a connection. It opens the connection at the first request.
func LenderAt(open func() io.ReadWriteCloser) objects.Lender {
	client := sync.OnceValue(func() *rpc.Client { return rpc.NewClient(open()) })
	return func(ctx context.Context) (objects.Loan, error) {
		return parallel.UnlessCancelled(ctx, func() (loan objects.Loan, _ error) {
			err := client().Call("Loan.Lend", struct{}{}, &loan)
			return loan, err
		})
	}
}

// pipes is one end of a connection between a process and its child.
type pipes struct{ in, out *os.File }

func (p pipes) Read(data []byte) (int, error)  { return p.in.Read(data) }
func (p pipes) Write(data []byte) (int, error) { return p.out.Write(data) }
func (p pipes) Close() error                   { return errors.Join(p.in.Close(), p.out.Close()) }

// PassOn lets a child borrow what this process can borrow. The child must inherit the files, side by side, and call
// BorrowFromParent. Call stop when the child has ended.
func PassOn() (inherited []*os.File, stop func(), _ error) {
	requests, theirRequests, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	theirAnswers, answers, err := os.Pipe()
	if err != nil {
		process.ClosePipes(requests, theirRequests)
		return nil, nil, err
	}
	go Serve(pipes{requests, answers}, objects.Borrow)
	return []*os.File{theirAnswers, theirRequests},
		func() { process.ClosePipes(theirAnswers, theirRequests, requests, answers) }, nil
}

// BorrowFromParent takes the descriptor of the first of PassOn's files.
func BorrowFromParent(first uintptr) {
	objects.BorrowFrom(LenderAt(func() io.ReadWriteCloser {
		return pipes{os.NewFile(first, "loans"), os.NewFile(first+1, "requests for loans")}
	}))
}
