package mrjob

import (
	"encoding/json"
	"testing"

	"github.com/dsort/dsort/internal/budget"
	"github.com/dsort/dsort/internal/cluster"
	"github.com/dsort/dsort/internal/input"
	"github.com/dsort/dsort/internal/mrjob/pairs"
	"github.com/dsort/dsort/internal/run"
)

func splitsOfFile(t *testing.T, job Job, size int64, threads int) (splits []split) {
	p, files := NewPlanner(job, Options{}), []input.File{{Path: "/text", Size: size}}
	if _, err := p.CheckShared(files); err != nil {
		t.Fatal(err)
	}
	plan, err := p.Plan(cluster.Roster{Files: files, Members: []cluster.Member{{Budget: budget.Worker{Memory: 1 << 40, Threads: threads}}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, task := range plan.Stages[mapStage].Tasks {
		var s split
		if err := json.Unmarshal(task.Payload, &s); err != nil {
			t.Fatal(err)
		}
		splits = append(splits, s)
	}
	return splits
}

func TestSplitsAreLargeAndKeepEveryThreadBusy(t *testing.T) {
	for _, c := range []struct {
		size          int64
		threads, want int
	}{
		{0, 2, 1}, {31e6, 2, 1}, {32e6, 2, 2}, {64e6, 1, 1}, {64e6 + 1, 1, 2}, {130e6, 2, 4}, {1e9, 2, 16}, {1e9, 1000, 62},
	} {
		splits, at := splitsOfFile(t, WordCount, c.size, c.threads), int64(0)
		for _, s := range splits {
			if size := s.End - s.Start; s.Start != at || size > maxSplit || size < min(minSplit, c.size) {
				t.Errorf("%+v: the split after byte %d is %+v", c, at, s)
			}
			at = s.End
		}
		if len(splits) != c.want || at != c.size {
			t.Errorf("%+v: %d splits end at byte %d", c, len(splits), at)
		}
	}
	if splits := splitsOfFile(t, Job{WholeFiles: true}, 1e9, 2); len(splits) != 1 {
		t.Errorf("a whole file makes %d splits", len(splits))
	}
}

func TestEveryTaskFitsItsShareOfMemory(t *testing.T) {
	format := run.FormatFor(1)
	for memory := int64(budget.MinMemory); memory < 1<<36; memory += memory / 7 {
		for _, threads := range []int{1, 2, 3, 64} {
			w := budget.Worker{Memory: memory, Threads: threads, Networked: threads%2 == 0}
			m := memoryOf(w, slots(w))
			exchange := m.exchange(format, pairs.MaxRecord)
			merge := exchange + int64(budget.FanIn(exchange, format.Stride))*pairs.MaxRecord
			if m.table() < pairs.MinMemory || merge > m.offHeap() {
				t.Errorf("%+v: a task has %d bytes, its table %d, and its merge takes %d", w, m.offHeap(), m.table(), merge)
			}
		}
	}
}
