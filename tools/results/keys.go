package main

import (
	"fmt"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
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
func (l *lab) keySort(in dataset, format gensort.Format, where, flags string) *contestant {
	key := "--key " + format.Key
	if format.Key == "" {
		key = fmt.Sprint("--key-size ", format.KeySize)
	}
	c := l.sorter(key+", "+where, in, nil, fmt.Sprintf("dsort sort --no-sync%s %s %s -o out", flags, key, in.name))
	c.check = func() error {
		return l.do(fmt.Sprintf("dsort validate -q %s --records %d --checksum %v out", key, in.records(), in.checksum))
	}
	return c
}

func measureKeys(l *lab, s *sheet) error {
	g, memory := generator{lab: l}, l.memory(200*mb)
	in := g.file("binary", gensort.Binary, l.size(gb))
	if g.err != nil {
		return g.err
	}
	s.intro = fmt.Sprintf("%s of binary records, one process, warm, no fsync. Each typed key is measured against a "+
		"plain one of its length:\nin memory, and in %s, where records pass through runs and the merge.",
		doc.Bytes(in.bytes), doc.Bytes(memory))
	ways := []struct{ where, flags string }{{"in memory", ""}, {"merged", fmt.Sprintf(" --memory %dMB", memory/mb)}}
	for _, way := range ways {
		var field []*contestant
		plainOf := map[*contestant]*contestant{}
		for _, race := range keyRaces {
			plain := l.keySort(in, gensort.Format{KeySize: race.size}, way.where, way.flags)
			field = append(field, plain)
			for _, key := range race.keys {
				typed := l.keySort(in, gensort.Format{Key: key}, way.where, way.flags)
				field, plainOf[typed] = append(field, typed), plain
			}
		}
		if err := l.race(s, field...); err != nil {
			return err
		}
		for _, c := range field {
			if plain := plainOf[c]; plain != nil {
				s.atMost("Time with "+c.name+", against a plain key", c.over(plain), 1.15, " x")
			}
		}
	}
	return nil
}
