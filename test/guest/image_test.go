//go:build guest && linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// unpacked is where tools/install.sh has put the kernel and the guest's programs.
const unpacked = "../../bin/guest"

var (
	modules = strings.Fields(`virtio_pci virtio_blk virtio_console nvme e1000 crc32c_generic ext4 xfs btrfs overlay
		nfsd nfsv4 raid0 dm-mod dm-flakey dm-log-writes bonding veth sch_netem`)
	programs = strings.Fields(`mkfs.ext4 mkfs.xfs mkfs.btrfs mdadm lvm dmsetup ip tc exportfs rpc.mountd rpc.nfsd`)
)

// output runs a program of the host.
func output(cmd *exec.Cmd) (string, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	text, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	return string(text), err
}

// findKernel returns the path of the kernel's image.
func findKernel() (string, error) {
	found, _ := filepath.Glob(unpacked + "/boot/vmlinuz-*") // the pattern is sound
	if len(found) != 1 {
		return "", errors.New("there is no kernel; run tools/install.sh guest")
	}
	return found[0], nil
}

// image has the host's path for each file of the guest.
type image map[string]string

// addModules adds the modules and those that they need, under names that sort in the order of loading.
func (files image) addModules(kernel string) error {
	_, release, _ := strings.Cut(filepath.Base(kernel), "-")
	args := append([]string{"--show-depends", "-C", os.DevNull, "-d", unpacked, "-S", release, "-a"}, modules...)
	listing, err := output(exec.Command("/sbin/modprobe", args...))
	seen := map[string]bool{}
	for line := range strings.Lines(listing) {
		if words := strings.Fields(line); words[0] == "insmod" && !seen[words[1]] {
			seen[words[1]] = true
			files[fmt.Sprintf("modules/%03d-%s", len(seen), filepath.Base(words[1]))] = words[1]
		}
	}
	return err
}

var libraryPath = regexp.MustCompile(`(\S+) \(0x`)

// addProgram adds a program and its libraries.
func (files image) addProgram(name string) error {
	found, _ := filepath.Glob(unpacked + "/*bin/" + name) // the patterns are sound
	inUsr, _ := filepath.Glob(unpacked + "/usr/*bin/" + name)
	for _, path := range append(found, inUsr...) {
		if info, err := os.Lstat(path); err != nil || info.Mode()&os.ModeSymlink != 0 && isAbsoluteLink(path) {
			continue
		}
		files["tools/"+name] = path
		ldd := exec.Command("ldd", path)
		ldd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+unpacked+"/lib/x86_64-linux-gnu")
		listing, err := output(ldd)
		for _, match := range libraryPath.FindAllStringSubmatch(listing, -1) {
			if library := match[1]; strings.HasPrefix(library, "/lib64/") {
				files[library] = library
			} else if strings.Contains(library, "/") {
				files["lib/"+filepath.Base(library)] = library
			}
		}
		return err
	}
	return fmt.Errorf("%s is missing; run tools/install.sh guest", name)
}

// isAbsoluteLink reports whether a link leads out of the unpacked files, to the host's.
func isAbsoluteLink(path string) bool {
	target, _ := os.Readlink(path) // any other file has no target
	return filepath.IsAbs(target)
}

// write adds the system to the files, and writes all to an initramfs, by way of a directory beside it.
func (files image) write(archive, kernel string) error {
	files["init"] = "init.sh"
	files["bin/busybox"] = "/bin/busybox"
	err := files.addModules(kernel)
	for _, name := range programs {
		err = errors.Join(err, files.addProgram(name))
	}
	if err != nil {
		return err
	}
	root := archive + ".root"
	for name, source := range files {
		path := filepath.Join(root, name)
		data, err := os.ReadFile(source)
		if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o755)); err != nil {
			return err
		}
	}
	pack := exec.Command("sh", "-c", `find . | busybox cpio -o -H newc -R 0:0 >"$0"`, archive)
	pack.Dir = root
	_, err = output(pack)
	return errors.Join(err, os.RemoveAll(root))
}
