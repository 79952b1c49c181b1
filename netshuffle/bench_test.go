package netshuffle

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
)

// Each pass of a benchmark moves one run, in requests of 1 MiB, four at a time.
const (
	benchBlocks   = 512
	benchRequest  = 1 << 20
	benchFetchers = 4
)

type fetchFunc func(offset int64, into []byte) error

// cpuTime covers both ends, which share this process.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func moveRun(b *testing.B, fetch fetchFunc, into []byte) (cpu time.Duration) {
	before := cpuTime(b)
	var next atomic.Int64
	var fetchers errgroup.Group
	for i := range benchFetchers {
		fetchers.Go(func() error {
			for next.Load() < benchBlocks*codectest.BlockSize {
				offset := (next.Add(benchRequest) - benchRequest) % (benchBlocks * codectest.BlockSize)
				if err := fetch(offset, into[i*benchRequest:][:benchRequest]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(b, fetchers.Wait())
	return cpuTime(b) - before
}

func fetchWith(n *Node, peer string, blob BlobID) fetchFunc {
	return func(offset int64, into []byte) error {
		return n.Fetch(context.Background(), peer, []Range{{blob, offset, len(into)}}, [][]byte{into})
	}
}

func perGB(cpu time.Duration, passes int) float64 {
	return float64(cpu) / float64(passes*benchBlocks*codectest.BlockSize)
}

func BenchmarkFetch(b *testing.B) {
	into := make([]byte, benchFetchers*benchRequest)
	for _, kind := range []gensort.Kind{gensort.Binary, gensort.ASCII} {
		store := newStore(b, codectest.Run(b, kind, benchBlocks))
		for _, transport := range AllTransports() {
			for _, compression := range []Compression{None, Auto} {
				name := fmt.Sprintf("data=%s/transport=%s/compress=%s", kind, transport, compression)
				b.Run(name, func(b *testing.B) {
					options := Options{Transport: transport, Compression: compression, Store: store, RecordSize: 100}
					sender, receiver, address := pair(b, options)
					b.SetBytes(int64(len(store.data)))
					b.ReportAllocs()
					var cpu time.Duration
					for b.Loop() {
						cpu += moveRun(b, fetchWith(receiver, address, onDisk), into)
					}
					stats := sender.Stats()
					b.ReportMetric(perGB(cpu, b.N), "cpu-s/GB")
					b.ReportMetric(float64(stats.SentBytes)/float64(stats.SentWireBytes), "ratio")
					b.ReportMetric(100*float64(stats.CodecBytes)/float64(stats.SentBytes), "codec-%")
				})
			}
		}
	}
}

// BenchmarkQUICAgainstUntuned alternates between a node and quic-go as it
// comes, on the same bytes. Its time and rate cover both.
func BenchmarkQUICAgainstUntuned(b *testing.B) {
	store := newStore(b, codectest.Run(b, gensort.Binary, benchBlocks))
	_, receiver, address := pair(b, Options{Store: store, RecordSize: 100})
	untuned := startUntuned(b, store.data)
	into := make([]byte, benchFetchers*benchRequest)
	b.SetBytes(2 * int64(len(store.data)))
	var ours, theirs time.Duration
	for b.Loop() {
		ours += moveRun(b, fetchWith(receiver, address, inMemory), into)
		theirs += moveRun(b, untuned, into)
	}
	b.ReportMetric(perGB(ours, b.N), "cpu-s/GB")
	b.ReportMetric(perGB(theirs, b.N), "untuned-cpu-s/GB")
	b.ReportMetric(float64(ours)/float64(theirs), "x-untuned")
}

// startUntuned serves data over one connection with default settings, with a
// stream for each request.
func startUntuned(b *testing.B, data []byte) fetchFunc {
	ctx, token := context.Background(), auth.NewToken()
	listener, err := quic.ListenAddr("127.0.0.1:0", token.ServerTLS("untuned"), nil)
	must(b, err)
	client, err := quic.DialAddr(ctx, listener.Addr().String(), token.ClientTLS("untuned"), nil)
	must(b, err)
	server, err := listener.Accept(ctx)
	must(b, err)
	b.Cleanup(func() {
		must(b, client.CloseWithError(0, ""))
		must(b, server.CloseWithError(0, ""))
		must(b, listener.Close())
	})
	go func() {
		for stream, err := server.AcceptStream(ctx); err == nil; stream, err = server.AcceptStream(ctx) {
			go func() {
				defer func() { _ = stream.Close() }()
				if request, err := io.ReadAll(stream); err == nil {
					_, _ = stream.Write(data[int(request[0])*benchRequest:][:benchRequest]) // the client sees a failure
				}
			}()
		}
	}()
	return func(offset int64, into []byte) error {
		stream, err := client.OpenStreamSync(ctx)
		if err != nil {
			return err
		}
		defer stream.CancelRead(0)
		if _, err := stream.Write([]byte{byte(offset / benchRequest)}); err != nil {
			return err
		}
		if err := stream.Close(); err != nil {
			return err
		}
		_, err = io.ReadFull(stream, into)
		return err
	}
}
