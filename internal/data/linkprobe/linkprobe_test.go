package linkprobe

import (
	"context"
	"errors"
	"slices"
	"testing"
)

func TestRequestsGrowUntilTheLaneEnds(t *testing.T) {
	errCut := errors.New("the link is cut")
	for name, c := range map[string]struct {
		overAfter, failAt int // in requests
		want              []int
		bytes             int64
		err               error
	}{
		"it has its blocks": {want: []int{1, 2, 3, 3, 2}, bytes: 110},
		"the time is over":  {overAfter: 2, want: []int{1, 2}, bytes: 30},
		"a request fails":   {failAt: 3, want: []int{1, 2, 3}, bytes: 30, err: errCut},
	} {
		var sizes []int
		fetch := func(_ context.Context, _ string, into [][]byte) error {
			if sizes = append(sizes, len(into)); len(sizes) == c.failAt {
				return errCut
			}
			return nil
		}
		lanes := []Lane{{Into: slices.Repeat([][]byte{make([]byte, 10)}, 3), Blocks: 11}, {Blocks: 0}}
		bytes, err := Flood(t.Context(), lanes, fetch, func() bool { return len(sizes) == c.overAfter })
		if !slices.Equal(sizes, c.want) || bytes != c.bytes || !errors.Is(err, c.err) {
			t.Errorf("%s: requests of %v blocks gave %d bytes, %v", name, sizes, bytes, err)
		}
	}
}
