package harness

import (
	"context"
	"crypto/sha256"
	"sync"
)

// Spin keeps so many cores busy until ctx ends.
func Spin(ctx context.Context, cores int) {
	var spinning sync.WaitGroup
	for range cores {
		spinning.Go(func() {
			for ctx.Err() == nil {
				_ = sha256.Sum256(make([]byte, 1<<12))
			}
		})
	}
	<-ctx.Done()
	spinning.Wait()
}
