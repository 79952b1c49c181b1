//go:build linux && cluster

package cluster

import (
	"path/filepath"
	"testing"

	"github.com/dsort/dsort/test/testhosts"
)

// gatherAndDeal sorts all hosts' input on the first host, and sends the first half of the output to the second.
const gatherAndDeal = `
	for host in $(echo "$DSORT_HOSTS" | tr , ' '); do ssh "$host" "cat '$DSORT_INPUT'/*"; done |
		LC_ALL=C sort >"$DSORT_TMP/all"
	head -c 1000000 "$DSORT_TMP/all" | ssh node2 "cat >'$DSORT_OUTPUT/a'"
	tail -c +1000001 "$DSORT_TMP/all" >"$DSORT_OUTPUT/b"`

func TestAnotherSorterRunsAcrossHosts(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 2})
	flags := []string{"--size=3MB", "--data=ascii", "--no-probe", "--sorter"}
	trial := s.wantValid(s.start("bench", append(flags, "mine="+gatherAndDeal)...))
	wantHosts(t, trial, "node1,node2")
	second := trial.Workers[1]
	if total := second.Total(); total.LinkOut < 1_500_000 || total.LinkIn < 1_000_000 || second.RecordsOut != 10_000 ||
		second.Timeline == nil || trial.Settings.Sorter != "mine" {
		t.Errorf("the second host's part is missing: %+v", second)
	}

	const stays = `; ssh node2 "DSORT_OUTPUT='$DSORT_OUTPUT' setsid sleep 600 >/dev/null 2>&1 &"`
	p := s.start("bench", append(flags, "mine="+gatherAndDeal+stays)...)
	p.wantExit(1)
	// These hosts see each other's processes, so either may be named.
	wantText(t, p.stderr.String(), "left processes behind, which were ended: sleep")
	must(t, s.leftovers())
}

func TestTheExampleForDuckDBIsValid(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 1})
	script, err := filepath.Abs("../../examples/sorters/duckdb.sh")
	must(t, err)
	for _, command := range []string{script, script + " 400MB"} {
		s.wantValid(s.start("bench", "--size=3MB", "--data=ascii", "--no-probe", "--sorter", command))
	}
}
