package html

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func TestPageHasChartsAndFetchesNothing(t *testing.T) {
	page := pageOf(t, resulttest.Measured(2))
	charts := strings.Split(page, "<svg")[1:]
	if len(charts) != 6 {
		t.Fatalf("%d charts", len(charts))
	}
	for i, want := range []string{
		"read 520 MB/s", "↑ links 2,200 MB/s", "2 cores", "1,000 MB", "1 node1:/data/out", "even: 250 MB",
	} {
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

func TestChartsHoldWhatWasMeasured(t *testing.T) {
	trial := resulttest.Measured(2)
	var megabytes float64
	for _, box := range measured(&trial)[0].plot.Boxes {
		megabytes += (box.Right - box.Left) * (box.Top - box.Bottom)
	}
	if math.Abs(megabytes-4000) > 0.01 {
		t.Errorf("the chart holds %v MB, not 2000 read and 2000 written", megabytes)
	}
	if page := pageOf(t, resulttest.Trial(2)); strings.Count(page, "<svg") != 2 {
		t.Error("a file without timelines has charts of them")
	}
}

func TestPageOpensWithTheVerdictAndTheHeatMap(t *testing.T) {
	opening, _, _ := strings.Cut(pageOf(t, resulttest.Measured(2)), "<svg")
	for _, want := range []string{"9.40 s (94%)", "the disks, which", "Disk /data/b", ">node1<",
		"<b>96%</b> <small>102 MB/s"} {
		var found bool
		if _, opening, found = strings.Cut(opening, want); !found {
			t.Fatalf("%q is missing, or out of order", want)
		}
	}
}

func TestPageOfHundredsOfWorkersIsSmall(t *testing.T) {
	trial := resulttest.Measured(512)
	resulttest.EachWorker(&trial, func(w *resultfile.Worker) {
		w.Name = w.Host.Name + strings.Repeat("/长い", 30) + "/out"
	})
	if size := len(pageOf(t, trial)); size > 500_000 {
		t.Errorf("a page of %d bytes", size)
	}
}

func pageOf(t *testing.T, trial resultfile.Trial) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, migrate.Upgrade(resultfile.New(trial))); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestSweepsAndHistoriesOpenWithCharts(t *testing.T) {
	sweep := resultfile.New(resulttest.Trial(2), resulttest.Trial(4))
	sweep.Trials[1].Bytes = 2e9
	sweep.Trials[1].Seconds = 6
	for want, files := range map[string][]resultfile.File{"Speed-up over": {sweep},
		"Time of each result": {sweep, sweep}} {
		var out strings.Builder
		err := Write(&out, files...)
		if opening, _, _ := strings.Cut(out.String(), "<table"); err != nil || !strings.Contains(opening, want) {
			t.Errorf("%v, or no %q before the tables", err, want)
		}
	}
}
