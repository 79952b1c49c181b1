//go:build guest && linux

package guest

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	// diskBytes is a little more than the least that XFS takes. The disks' files are sparse.
	diskBytes = 320 << 20
	// scriptTimeout ends a guest that hangs. No script comes near it, even on a busy host.
	scriptTimeout = 10 * time.Minute
)

// A disk is known by its serial number, and is /dev/disk/SERIAL in the guest.
var (
	nvmeDisks   = []string{"plain", "raid-a", "raid-b", "lvm-a", "lvm-b", "btrfs-a", "btrfs-b"}
	virtioDisks = []string{"live", "log", "replayed"}
)

// multipathDisk is an NVMe namespace that two controllers share.
const multipathDisk = "multipath"

// machine is a running guest, with two NUMA nodes of one core each.
type machine struct {
	dir     string
	qemu    *exec.Cmd
	scripts io.Writer
	answers *bufio.Reader
}

func (m *machine) diskFile(serial string) string { return filepath.Join(m.dir, serial+".img") }
func (m *machine) consoleFile() string           { return filepath.Join(m.dir, "console") }

// hardware makes the disks' files, and returns qemu's arguments for all devices.
func (m *machine) hardware() (args []string, err error) {
	add := func(format string, values ...any) {
		args = append(args, strings.Fields(fmt.Sprintf(format, values...))...)
	}
	drive := func(serial string) {
		file := m.diskFile(serial)
		err = errors.Join(err, os.WriteFile(file, nil, 0o600), os.Truncate(file, diskBytes))
		args = append(args, "-drive",
			"if=none,format=raw,cache=unsafe,discard=unmap,detect-zeroes=unmap,id="+serial+",file="+file)
	}
	add("-nodefaults -display none -no-reboot -accel tcg -m 2G -smp 2,sockets=2 -nic none")
	// Five levels of page tables, and copying by string instructions, are slow to emulate.
	add("-cpu max,la57=off,erms=off,fsrm=off")
	for node := range 2 {
		add("-object memory-backend-ram,id=m%d,size=1G -numa node,cpus=%[1]d,memdev=m%[1]d", node)
	}
	for _, serial := range nvmeDisks {
		drive(serial)
		add("-device nvme,drive=%s,serial=%[1]s", serial)
	}
	for _, serial := range virtioDisks {
		drive(serial)
		add("-device virtio-blk-pci,drive=%s,serial=%[1]s", serial)
	}
	drive(multipathDisk)
	add("-device nvme-subsys,id=subsystem")
	add("-device nvme,subsys=subsystem,serial=%s,id=path -device nvme,subsys=subsystem,serial=%[1]s", multipathDisk)
	add("-device nvme-ns,drive=%s,bus=path,shared=on", multipathDisk)
	// Each card is on a hub of its own, which leads nowhere.
	for card := range 2 {
		add("-netdev hubport,id=n%d,hubid=%[1]d -device e1000,netdev=n%[1]d,mac=52:54:00:00:00:0%[1]d,romfile=", card)
	}
	add("-device virtio-serial -chardev stdio,id=scripts,signal=off -device virtserialport,chardev=scripts")
	return args, err
}

// boot starts a guest that has some files beside its system, and keeps its disks in dir.
func boot(dir string, files image) (*machine, error) {
	m := &machine{dir: dir}
	kernel, err := findKernel()
	if err != nil {
		return nil, err
	}
	initramfs := filepath.Join(dir, "initramfs")
	args, err := m.hardware()
	if err = errors.Join(err, files.write(initramfs, kernel)); err != nil {
		return nil, err
	}
	options := fmt.Sprintf("console=ttyS0 quiet panic=-1 disks=%d", len(nvmeDisks)+len(virtioDisks)+1) +
		// The kernel's test of its timer, and its watchdog, would fail when the host is busy.
		" no_timer_check nowatchdog" +
		// These only save time.
		" mitigations=off cryptomgr.notests init_on_alloc=0 transparent_hugepage=never"
	args = append(args, "-kernel", kernel, "-initrd", initramfs, "-append", options, "-serial", "file:"+m.consoleFile())
	m.qemu = exec.Command("qemu-system-x86_64", args...)
	m.qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	m.qemu.Stderr = os.Stderr
	scripts, inErr := m.qemu.StdinPipe()
	answers, outErr := m.qemu.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	m.scripts = scripts
	m.answers = bufio.NewReader(answers)
	return m, m.qemu.Start()
}

func (m *machine) stop() {
	_ = m.qemu.Process.Kill() // it may have ended
	_ = m.qemu.Wait()         // it was killed
}

// try runs a script until its first command that fails, and returns its output and its exit status.
func (m *machine) try(t *testing.T, script string) (output string, status int) {
	t.Helper()
	defer time.AfterFunc(scriptTimeout, func() { _ = m.qemu.Process.Kill() }).Stop()
	_, sendErr := fmt.Fprintln(m.scripts, base64.StdEncoding.EncodeToString([]byte(script)))
	line, readErr := m.answers.ReadString('\n')
	number, encoded, _ := strings.Cut(line, " ")
	status, statusErr := strconv.Atoi(number)
	text, textErr := base64.StdEncoding.DecodeString(encoded)
	if err := errors.Join(sendErr, readErr, statusErr, textErr); err != nil {
		console, _ := os.ReadFile(m.consoleFile()) // it only adds to the message
		t.Fatalf("the guest did not finish\n%s\n%v\n%s", script, err, console)
	}
	return string(text), status
}

// run is like try, for a script that must succeed.
func (m *machine) run(t *testing.T, script string) string {
	t.Helper()
	output, status := m.try(t, script)
	if status != 0 {
		t.Fatalf("exit status %d of\n%s\n%s", status, script, output)
	}
	return output
}
