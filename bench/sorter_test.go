package bench

import (
	"slices"
	"testing"
)

func TestSortersAreParsedAndNamed(t *testing.T) {
	var sorters []Sorter
	for _, text := range []string{
		"dsort", "LC_ALL=C /bin/sort -k1,2", "sort --parallel=2", "sort-2=a=b", "Spark4.1=x", "dsort sort", `"$X" <b>`,
	} {
		sorters = append(sorters, ParseSorter(text))
	}
	want := []Sorter{
		{"dsort", ""}, {"sort", "LC_ALL=C /bin/sort -k1,2"}, {"sort-3", "sort --parallel=2"}, {"sort-2", "a=b"},
		{"Spark4.1", "x"}, {"dsort-2", "dsort sort"}, {"sorter", `"$X" <b>`},
	}
	if got := named(sorters); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if err := (Options{Sorter: Sorter{"<b>|,", "true"}}).Check(); err == nil {
		t.Error("a name with markup in it was accepted")
	}
}
