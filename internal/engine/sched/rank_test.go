package sched_test

import (
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/engine/sched"
)

func TestTasksStartByRankAndThenByIndex(t *testing.T) {
	pins := slices.Repeat([]sched.WorkerID{sched.Anyone}, 4)
	s := sched.New([]sched.TaskSet{{Pins: pins, Ranks: []int{1, 0, 1, 0}}}, limits)
	s.Join(0, []int{len(pins)}, nil)
	s.Begin()
	var started []int
	for _, order := range s.Orders() {
		if order.Kind == sched.Start {
			started = append(started, order.Task.Index)
		}
	}
	if want := []int{1, 3, 0, 2}; !slices.Equal(started, want) {
		t.Errorf("tasks started in the order %d, want %d", started, want)
	}
}
