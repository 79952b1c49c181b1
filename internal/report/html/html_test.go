package html

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/resultfile/resulttest"
)

func TestPageHasChartsAndFetchesNothing(t *testing.T) {
	page := pageOf(t, resulttest.Trial(2))
	charts := strings.Split(page, "<svg")[1:]
	if len(charts) != 3 {
		t.Fatalf("%d charts", len(charts))
	}
	for i, want := range []string{"1 node1:/data/out", "QUIC allows 800 MB/s", "even: 250 MB"} {
		body, _, _ := strings.Cut(charts[i], "</svg>")
		var svg struct {
			Texts []string `xml:"text"`
		}
		if err := xml.Unmarshal([]byte("<svg"+body+"</svg>"), &svg); err != nil || !slices.Contains(svg.Texts, want) {
			t.Errorf("chart %d has %q and not %q: %v", i, svg.Texts, want, err)
		}
	}
	for _, fetch := range []string{"<script", "<link", "src=", "href=", "url(", "@import"} {
		if strings.Contains(page, fetch) {
			t.Errorf("the page has %s", fetch)
		}
	}
}

func TestThroughputHoldsEveryByte(t *testing.T) {
	trial := resulttest.Trial(2)
	trial.Tasks = append(trial.Tasks,
		resultfile.Task{Phase: resultfile.Sort, End: 3, Bytes: 1e9, Outcome: resultfile.Dropped})
	var megabytes float64
	for _, box := range throughput(&trial, timedTasks(&trial)).plot.Boxes {
		megabytes += (box.Right - box.Left) * (box.Top - box.Bottom)
	}
	if math.Abs(megabytes-4000) > 0.001 {
		t.Errorf("the chart holds %v MB, not 2000 sorted and 2000 merged", megabytes)
	}
}

func TestPageOfHundredsOfWorkersIsSmall(t *testing.T) {
	trial := resulttest.Trial(500)
	resulttest.EachWorker(&trial, func(w *resultfile.Worker) {
		w.Name = w.Host.Name + strings.Repeat("/长い", 30) + "/out"
	})
	if size := len(pageOf(t, trial)); size > 300_000 {
		t.Errorf("a page of %d bytes", size)
	}
}

func pageOf(t *testing.T, trial resultfile.Trial) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, resultfile.New(trial)); err != nil {
		t.Fatal(err)
	}
	return out.String()
}
