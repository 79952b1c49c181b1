package faults_test

import (
	"testing"

	"github.com/dsort/dsort/gensort"
)

func TestGenReplacesOnlyItsOwnObjects(t *testing.T) {
	t.Parallel()
	s := startStore(t)
	records := make([]byte, 10*gensort.RecordSize)
	check(t, gensort.Fill(records, gensort.Binary, gensort.Number{}))
	s.Put("data", []byte("precious"))
	s.start("gen", "10", bucket+"data").fails("is not data that gen made")
	s.want("data", []byte("precious"))
	s.start("gen", "--force", "-b7", "20", bucket+"data").succeeds()
	s.start("gen", "10", bucket+"data").succeeds()
	s.want("data", records)
}
