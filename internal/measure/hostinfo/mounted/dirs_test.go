package mounted

import (
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

func TestTheDrivesOfAnArrayAreNamed(t *testing.T) {
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
	}
	root := fstest.MapFS{
		"sys/dev/block/9:0/slaves/nvme0n1p1":          file(""),
		"sys/dev/block/9:0/slaves/nvme0n1p2":          file(""),
		"sys/dev/block/9:0/slaves/sda":                file(""),
		"sys/class/block/nvme0n1p1":                   link("nvme0n1/nvme0n1p1"),
		"sys/class/block/nvme0n1p2":                   link("nvme0n1/nvme0n1p2"),
		"sys/class/block/nvme0n1/nvme0n1p1/partition": file("1\n"),
		"sys/class/block/nvme0n1/nvme0n1p2/partition": file("2\n"),
		"sys/class/block/nvme0n1/uevent":              file("MAJOR=259\nDEVNAME=nvme0n1\n"),
		"sys/class/block/nvme0n1/device/model":        file("Fast 9000   \n"),
		"sys/class/block/nvme0n1/device/serial":       file("S123\n"),
		"sys/class/block/sda/uevent":                  file("DEVNAME=sda\n"),
		"sys/class/block/sda/device/vpd_pg80":         file("\x00\x80\x00\x08  ZA456\x00"),
	}
	want := []resultfile.Part{
		{Name: "/dev/nvme0n1", Model: "Fast 9000", Serial: "S123"}, {Name: "/dev/sda", Serial: "ZA456"},
	}
	if got := drivesBelow(root, "sys/dev/block/9:0"); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	for _, member := range []string{"a/devices/sdb", "b/devices/nvme0n1p1", "b/devices/sda"} {
		root["sys/fs/btrfs/"+member] = file("")
	}
	if got := drivesOfPool(root, "sda"); !slices.Equal(got, want) {
		t.Errorf("btrfs has %+v", got)
	}
	if got := drivesBelow(root, "sys/dev/block/0:31"); got != nil {
		t.Errorf("a file system without a device has %+v", got)
	}
}

func TestAnOverlayWritesToItsUpperDirectory(t *testing.T) {
	const mountinfo = `33 1 0:25 / /my\040overlay rw - overlay overlay rw,lowerdir=/l,upperdir=/disk\0401/u,workdir=/w
34 1 0:26 / /fixed ro shared:1 - overlay overlay ro,lowerdir=/a:/b
`
	for point, want := range map[string]string{"/my overlay": "/disk 1/u", "/fixed": ""} {
		if got := upperDir(mountinfo, point); got != want {
			t.Errorf("%s: got %q", point, got)
		}
	}
}

func TestFstabTellsOfADiskThatIsNotMounted(t *testing.T) {
	const fstab = "UUID=1 / ext4 defaults 0 1\nUUID=2 /disk\\0401/ xfs nofail 0 2\n#UUID=3 /old xfs defaults 0 2\n" +
		"UUID=4 /spare xfs noauto 0 2\nUUID=5 none swap sw 0 0\n"
	for _, c := range []struct {
		path, mount string
		want        bool
	}{
		{"/disk 1/work", "/", true}, {"/disk 1/work", "/disk 1", false}, {"/disk 10", "/", false},
		{"/old", "/", false}, {"/spare", "/", false},
	} {
		if got := isUnmounted(fstab, resultfile.Dir{Path: c.path, Mount: c.mount}); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
