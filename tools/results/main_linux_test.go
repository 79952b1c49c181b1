package main

import (
	"slices"
	"testing"

	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/page"
)

func TestSectionsAreChosenByNameOrKind(t *testing.T) {
	opts := options{Options: harness.Options{Rounds: 1, Scale: 1}, only: []string{"Plan", " proof"}}
	chosen, err := opts.chosen()
	if err != nil || len(chosen) < 2 || chosen[0].Name != "plan" ||
		slices.ContainsFunc(chosen[1:], func(s harness.Section) bool { return s.Kind != harness.Proof }) {
		t.Errorf("got %v, %v", chosen, err)
	}
	opts.only = []string{"plans"}
	if _, err := opts.chosen(); err == nil {
		t.Error("an unknown section was accepted")
	}
}

func TestMakeResultsMeasuresWhatThePageShows(t *testing.T) {
	p, err := page.Read("../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range sections {
		if s.Kind != harness.Proof && p.Shows(s.Name) != (s.Kind == harness.Speed) {
			t.Errorf("section %s is of kind %s; on the page: %v", s.Name, s.Kind, p.Shows(s.Name))
		}
	}
}
