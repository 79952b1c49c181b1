package faults_test

import (
	"bytes"
	"strings"
	"testing"
)

func TestEveryObjectOfAnInputIsChecked(t *testing.T) {
	s := newStore(t, 30)
	lines := bytes.Repeat([]byte("100000000\n"), 100)
	s.Put("mixed/a", s.input)
	s.Put("mixed/b", lines)
	s.Put("odd/sub/_data", s.input)
	s.Put("all/k/partition.000000", s.sorted)
	s.Put("all/k/.dsort-unfinished", nil)
	for in, want := range map[string]string{
		"mixed":                  "mixed/b looks like text with lines of 10 bytes",
		"odd":                    "odd/sub/_data starts with _",
		"all":                    "all/k/ is incomplete",
		"all/k/partition.000000": "all/k/ is incomplete",
	} {
		s.start("sort", bucket+in, "-o", bucket+"out/").fails(want)
		s.start("validate", bucket+in).fails(want)
	}
	s.want("out", nil)
	s.start("sort", bucket+"mixed/b", "-o", bucket+"out/", "--raw", "--validate").succeeds()
	s.want("out/", lines)
}

func TestObjectPaths(t *testing.T) {
	s := newStore(t, 30)
	for _, command := range [][]string{
		{"gen", "10", bucket + "out//x"},
		{"gen", "--files=2", "10", bucket + "out/./"},
		{"sort", bucket + "in", "-o", bucket + "out/../in/x", "--force"},
		{"mr", "wc", bucket + "in", "-o", bucket + "out//x"},
		{"master", "1", "--listen=127.0.0.1:0", "--input", bucket + "in", "--output", bucket + "out//"},
	} {
		s.start(command...).fails(`has //, \. or \.\. in its key`)
	}
	s.want("out", nil)
	in, out := strings.Replace(bucket, "s3", "s3a", 1)+"in", strings.Replace(bucket, "s3", "s3n", 1)+"out/"
	s.start("sort", in, "-o", out, "--validate").succeeds()
	s.want("out/", s.sorted)
}
