package disk

import (
	"io/fs"
	"os"
	"syscall"
)

const (
	// GroupBits are the permission bits of a file's group.
	GroupBits, otherBits fs.FileMode = 0o070, 0o007
	// Only the owner may use what holds records on their way to the output.
	PrivateFile, PrivateDir fs.FileMode = 0o600, 0o700
)

// GroupID is a group of users.
type GroupID uint32

// Audience says who may use all of some inputs, and so who may use an output that is made of them. The zero value
// excludes nobody, which leaves the permissions to the umask.
type Audience struct {
	// Denied are the permission bits of the group and of others that some input lacks.
	Denied fs.FileMode `json:",omitempty"`
	// GroupOnly are the group's bits that hold only for Group, because others lack them.
	GroupOnly fs.FileMode `json:",omitempty"`
	Group     GroupID     `json:",omitempty"`
}

// GroupOf returns the group that owns a file.
func GroupOf(info fs.FileInfo) GroupID { return GroupID(info.Sys().(*syscall.Stat_t).Gid) }

// AudienceOf describes an input file, or a directory that inputs lie in. Whoever cannot search a directory has no
// access to its files, and whoever can has all that those files allow.
func AudienceOf(info fs.FileInfo) Audience {
	allowed := info.Mode().Perm()
	if info.IsDir() {
		const searchBits, allOfAClass = 0o011, 0o7
		allowed = (allowed & searchBits) * allOfAClass
	}
	a := Audience{
		Denied:    (GroupBits | otherBits) &^ allowed,
		GroupOnly: (allowed & GroupBits) &^ ((allowed & otherBits) << 3),
	}
	if a.GroupOnly != 0 {
		a.Group = GroupOf(info)
	}
	return a
}

// StdinAudience returns the audience of the file that the standard input is redirected from. A pipe's permissions say
// nothing about its data, so a pipe excludes nobody.
func StdinAudience() Audience {
	info, err := os.Stdin.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return Audience{}
	}
	return AudienceOf(info)
}

// Join returns the users who are in both audiences.
func (a Audience) Join(b Audience) Audience {
	a.Denied |= b.Denied
	switch {
	case b.GroupOnly == 0:
	case a.GroupOnly == 0 || a.Group == b.Group:
		a.GroupOnly |= b.GroupOnly
		a.Group = b.Group
	default:
		// An output has one group, and so cannot be kept to those who are in two.
		a.Denied |= a.GroupOnly | b.GroupOnly
	}
	return a
}

// Limit narrows the mode of a file that belongs to a group, so that only the audience may use the file.
func (a Audience) Limit(mode fs.FileMode, group GroupID) fs.FileMode {
	if group != a.Group {
		mode &^= a.GroupOnly & GroupBits
	}
	return mode &^ (a.Denied & (GroupBits | otherBits))
}

// Permissions says who may use a new file.
type Permissions struct {
	// Mode is for a file that replaces none. Zero leaves it to the umask.
	Mode fs.FileMode `json:",omitempty"`
	// Audience narrows that mode, and also the mode of a file that is replaced.
	Audience Audience `json:",omitzero"`
}
