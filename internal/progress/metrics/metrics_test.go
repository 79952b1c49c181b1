package metrics

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
	"github.com/dsort/dsort/internal/progress"
)

// snapshotOf has a host whose name is not a valid label.
func snapshotOf(hosts int) job.Snapshot {
	s := job.Snapshot{
		Seconds: 75.5, Phases: []resultfile.PhaseName{resultfile.Sample, resultfile.Sort, resultfile.Merge}, Current: 1,
		Workers: resulttest.Measured(hosts).Workers, Resident: make([]int64, hosts), Left: make([]int64, hosts),
	}
	s.Left[1], s.Workers[1].Host.Name = 120e9, "长い\x1b[2J\xff\"name\" of a host"
	return s
}

func TestMetricsAreWellFormedAndServeTheDashboard(t *testing.T) {
	m := New(progress.Lines(io.Discard))
	m.Phase(resultfile.Sort, 1000)
	m.Progress(250)
	m.Watch(snapshotOf(2))
	m.began = m.began.Add(-time.Minute)
	answer := httptest.NewRecorder()
	m.Server().Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	text := answer.Body.String()
	if problems, err := promlint.New(answer.Body).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v, %v", problems, err)
	}
	dashboard, err := os.ReadFile("../../../examples/grafana/dsort.json")
	if err != nil || !json.Valid(dashboard) {
		t.Fatalf("the dashboard is not JSON: %v", err)
	}
	for _, want := range append(regexp.MustCompile(`dsort_\w+`).FindAllString(string(dashboard), -1),
		`dsort_phase_done_bytes{phase="sort"} 250`, `dsort_disk_limit_ratio{disk="/data/b",host="node0"} 0.95`) {
		if !strings.Contains(text, "\n"+want) {
			t.Errorf("no %s in\n%s", want, text)
		}
	}
}
