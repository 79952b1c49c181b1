package mrjob

import (
	"errors"
	"flag"
	"slices"
	"testing"
)

func TestAWorkerThatRejoinsSetsItsFlagsOnce(t *testing.T) {
	var tags []string
	set := flag.NewFlagSet("", flag.ContinueOnError)
	set.Func("tag", "", func(tag string) error {
		tags = append(tags, tag)
		return nil
	})
	flags, masters := NewFlags(set), []setting{{Name: "tag", Value: []byte("a")}}
	err := errors.Join(flags.adopt(masters), flags.adopt(masters))
	if err != nil || !slices.Equal(tags, []string{"a"}) {
		t.Errorf("got %q and %v", tags, err)
	}
	if flags.adopt([]setting{{Name: "tag", Value: []byte("b")}}) == nil {
		t.Error("it took the flags of a second master")
	}
	if (*Flags)(nil).adopt(masters) == nil {
		t.Error("a program without the flag took it")
	}
}
