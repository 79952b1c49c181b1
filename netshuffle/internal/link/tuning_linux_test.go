package link

import (
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const replySize = 1 << 20

// listenWithout returns an endpoint that lacks some of the tuning.
func listenWithout(tb testing.TB, without omissions, serve func(*Conn)) Endpoint {
	e, err := listenQUIC(Config{
		Listen: "127.0.0.1:0", Token: "token", Protocol: "test", Timeout: time.Minute, Window: replySize,
		MaxAccepted: 100, Warn: func(string) {}, Serve: serve,
	}, without)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { drop(e) })
	return e
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkTuning moves replies of 1 MiB over four links. Loopback loses nothing, so each packet that is lost was
// dropped by the receiver. Run it with -cpu 1 too, where a connection cannot work while its socket is being read.
func BenchmarkTuning(b *testing.B) {
	for _, variant := range []struct {
		name    string
		without omissions
	}{{"nothing", omissions{}}, {"backlog", omissions{backlog: true}}, {"own-sockets", omissions{ownSockets: true}}} {
		b.Run("without="+variant.name, func(b *testing.B) {
			var lost atomic.Int64
			reply := make([]byte, replySize)
			e := listenWithout(b, variant.without, func(c *Conn) {
				for request := []byte{0}; c.ReadFull(request) == nil && c.Write(reply) == nil; {
					lost.Add(c.NewlyLost())
				}
			})
			var fetches [4]func() error
			for i := range fetches {
				fetches[i] = dialForReplies(b, e)
			}
			b.SetBytes(int64(len(fetches)) * replySize)
			start := cpuTime(b)
			for b.Loop() {
				var fetching errgroup.Group
				for _, fetch := range fetches {
					fetching.Go(fetch)
				}
				if err := fetching.Wait(); err != nil {
					b.Fatal(err)
				}
			}
			gigabytes := float64(b.N*len(fetches)*replySize) / 1e9
			b.ReportMetric((cpuTime(b)-start).Seconds()/gigabytes, "cpu-s/GB")
			b.ReportMetric(float64(lost.Load())/gigabytes, "lost/GB")
		})
	}
}

// dialForReplies links an endpoint to itself, and returns a function that fetches one reply.
func dialForReplies(b *testing.B, e Endpoint) func() error {
	conn, err := e.Dial(b.Context(), fmt.Sprint("127.0.0.1:", e.Port()))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(conn.Close)
	into := make([]byte, replySize)
	return func() error {
		if err := conn.Write(into[:1]); err != nil {
			return err
		}
		return conn.ReadFull(into)
	}
}
