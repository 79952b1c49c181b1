package bench

import (
	"context"
	"fmt"

	"github.com/dsort/dsort/bench/internal/hostdata"
	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// findDamage looks for the source of an invalid output. Each host makes its share of the input once more. A file that
// differs from that is the source. Otherwise the records' checksums tell which worker's part of the output is wrong.
func (g *group) findDamage(ctx context.Context, d dataset, parts []resultfile.OutputPart) (found []resultfile.Damage) {
	if d.kind == existingData || len(parts) != len(g.workers) {
		return nil
	}
	var firstKeys [][]byte
	// With any other keys, equal ones may lie on both sides of a bound, or the order is not that of their bytes.
	if layout := g.layoutOf(d); d.kind == gensort.Binary && layout == record.Gensort {
		for _, part := range parts {
			firstKeys = append(firstKeys, part.First[:min(len(part.First), layout.KeySize)])
		}
	}
	g.display.Note("the output is not valid, so the input is read once more to find the wrong bytes")
	audits, err := ask(ctx, g, hostdata.Audit, func(w *cluster.Worker) hostdata.AuditRequest {
		return hostdata.AuditRequest{GenerateRequest: g.files[w.Agent].Inputs[d.id.name()], FirstKeys: firstKeys}
	})
	if err != nil {
		g.noteOnce(fmt.Sprint("warning: the search for the wrong bytes has failed: ", err))
		return nil
	}
	expected := make([]gensort.Checksum, len(firstKeys))
	for i, audit := range audits {
		for _, dir := range audit.Damaged {
			found = append(found, resultfile.Damage{Worker: i, Dir: g.asGiven(g.workers[i], dir)})
		}
		for part, sum := range audit.Checksums {
			expected[part] = expected[part].Add(sum)
		}
	}
	for _, isWrong := range []func(int) bool{
		// A wrong key may be a part's first, and would then make its neighbour's checksum seem wrong too.
		func(i int) bool { return parts[i].Unordered },
		func(i int) bool { return i < len(expected) && parts[i].Checksum != expected[i].String() },
	} {
		if len(found) > 0 {
			break
		}
		for i := range parts {
			if isWrong(i) {
				found = append(found, resultfile.Damage{Worker: i})
			}
		}
	}
	return found
}
