package objects

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dsort/dsort/internal/data/location"
)

// test/faults runs whole jobs against a stand-in for a store, and test/cluster against a real one.

// silentClient leaves so many requests unanswered.
type silentClient struct {
	Client
	left int
}

func (c *silentClient) Head(ctx context.Context, _ location.Object) (Info, error) {
	if c.left--; c.left >= 0 {
		<-ctx.Done()
	}
	return Info{}, ctx.Err()
}

func TestSilentRequestsAreTriedAgainWithinThePatience(t *testing.T) {
	const never = 1000
	for _, c := range []struct {
		name              string
		patience, longest time.Duration
		hasAnswered       bool
		silences          int
		want              string
	}{
		{"the first request is lost", 2 * time.Second, time.Second, false, 1, ""},
		{"the first three are", 2 * time.Second, 3 * time.Second, false, 3, ""},
		{"a wrong address", 0, 16 * time.Second, false, never, "check AWS_ENDPOINT_URL"},
		{"a wrong address, with little patience", time.Second, 2 * time.Second, false, never, "check AWS_ENDPOINT_URL"},
		{"a store that falls silent for a while", 0, 2 * time.Minute, true, 3, ""},
		{"one that stays so", 0, 4 * time.Minute, true, never, "after 4 tries within 2m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := &silentClient{left: c.silences}
			UseClient(func() (Client, error) { return client, nil })
			storeHasAnswered.Store(c.hasAnswered)
			start := time.Now()
			_, err := Store{Context: t.Context(), Patience: c.patience}.Head(location.ObjectAt("s3://bucket/key"))
			isRight := c.want == "" && err == nil ||
				c.want != "" && errors.Is(err, errSilent) && strings.Contains(err.Error(), c.want)
			if !isRight || time.Since(start) > c.longest {
				t.Errorf("%s: got %v after %v", c.name, err, time.Since(start))
			}
		})
	}
}
