package machine

import (
	"fmt"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/tools/results/harness"
)

// keyRaces are typed keys, by the length of the plain key that they are measured against.
var keyRaces = []struct {
	size int
	keys []string
}{
	{8, []string{"0:i64le", "0:f64le"}},
	{12, []string{"8:i64le:desc,0:bytes4"}},
}

// keySort returns a warm sort by a plain or a typed key, whose output is checked in that order.
func keySort(l *harness.Lab, in harness.Dataset, format gensort.Format, where, flags string) *harness.Contestant {
	key := "--key " + format.Key
	if format.Key == "" {
		key = fmt.Sprint("--key-size ", format.KeySize)
	}
	c := l.Sorter(key+", "+where, in, nil, fmt.Sprintf("dsort sort --no-sync%s %s %s -o out", flags, key, in.Name))
	c.Check = func() error {
		return l.Do(fmt.Sprintf("dsort validate -q %s --records %d --checksum %v out", key, in.Records(), in.Checksum))
	}
	return c
}

func measureKeys(l *harness.Lab, s *harness.Sheet) error {
	g, memory := harness.Generator{Lab: l}, l.Memory(200*mb)
	in := g.File("binary", gensort.Binary, l.Size(gb))
	if g.Err != nil {
		return g.Err
	}
	s.Intro = fmt.Sprintf("%s of binary records, one process, warm, no fsync. Each typed key is measured against a "+
		"plain one of its length:\nin memory, and in %s, where records pass through runs and the merge.",
		doc.Bytes(in.Bytes), doc.Bytes(memory))
	ways := []struct{ where, flags string }{{"in memory", ""}, {"merged", fmt.Sprintf(" --memory %dMB", memory/mb)}}
	for _, way := range ways {
		var field []*harness.Contestant
		plainOf := map[*harness.Contestant]*harness.Contestant{}
		for _, race := range keyRaces {
			plain := keySort(l, in, gensort.Format{KeySize: race.size}, way.where, way.flags)
			field = append(field, plain)
			for _, key := range race.keys {
				typed := keySort(l, in, gensort.Format{Key: key}, way.where, way.flags)
				field = append(field, typed)
				plainOf[typed] = plain
			}
		}
		if err := l.Race(s, field...); err != nil {
			return err
		}
		for _, c := range field {
			if plain := plainOf[c]; plain != nil {
				s.AtMost("Time with "+c.Name+", against a plain key", c.Over(plain), 1.15, " x")
			}
		}
	}
	return nil
}
