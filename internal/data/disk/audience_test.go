package disk

import (
	"io/fs"
	"syscall"
	"testing"
)

// inputInfo is a file or a directory with a mode and a group.
type inputInfo struct {
	fs.FileInfo
	mode  fs.FileMode
	group uint32
}

func (i inputInfo) Mode() fs.FileMode { return i.mode }
func (i inputInfo) IsDir() bool       { return i.mode.IsDir() }
func (i inputInfo) Sys() any          { return &syscall.Stat_t{Gid: i.group} }

func TestOutputIsOpenOnlyToThoseWhoMayUseEveryInput(t *testing.T) {
	const own, other = 10, 20
	input := func(mode fs.FileMode, group uint32) inputInfo { return inputInfo{mode: mode, group: group} }
	for _, c := range []struct {
		inputs []inputInfo
		want   fs.FileMode
	}{
		{nil, 0o664},
		{[]inputInfo{input(0o644, other)}, 0o644},
		{[]inputInfo{input(0o664, other)}, 0o644},
		{[]inputInfo{input(0o444, own), input(0o640, own)}, 0o640},
		{[]inputInfo{input(0o640, other)}, 0o600},
		{[]inputInfo{input(0o640, other), input(0o640, own)}, 0o600},
		{[]inputInfo{input(0o640, own), input(0o640, other), input(0o640, own)}, 0o600},
		{[]inputInfo{input(fs.ModeDir|0o755, other), input(0o664, own)}, 0o664},
		{[]inputInfo{input(fs.ModeDir|0o750, own), input(0o644, other)}, 0o640},
		{[]inputInfo{input(fs.ModeDir|0o750, other), input(0o644, own)}, 0o600},
	} {
		var audience Audience
		for _, in := range c.inputs {
			audience = audience.Join(AudienceOf(in))
		}
		if got := audience.Limit(0o664, own); got != c.want {
			t.Errorf("inputs %v give %v, want %v", c.inputs, got, c.want)
		}
	}
}
