package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/test/testdisk"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"dsort": main, "gensort": main, "valsort": main})
}

// TestScripts runs testdata/script/*.txtar. Beside testscript's own commands, scripts have:
//
//	status CODE PROGRAM ARG...   run a program, which must exit with that code
//	sha256 FILE HEX              the file has that hash
//	size FILE BYTES              the file has that size
//	entries DIR NAME...          the directory holds exactly those names, hidden ones included
//	concat OUT FILE...           write the files, one after another, to OUT
//	truncate FILE BYTES          cut or extend the file
//	mkfifo FILE                  make a FIFO
//
// The condition [disk] holds if the work directory can be cold, and [memory] if $MEMORY is a directory on tmpfs.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir+"/.home")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			if !hasTmpfs() {
				return nil
			}
			memory, err := os.MkdirTemp(tmpfs, "dsort-test-")
			env.Setenv("MEMORY", memory)
			env.Defer(func() { _ = os.RemoveAll(memory) })
			return err
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "disk":
				return testdisk.CanBeCold(), nil
			case "memory":
				return hasTmpfs(), nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status":   scriptCommand(2, scriptStatus),
			"sha256":   scriptCommand(2, scriptSHA256),
			"size":     scriptCommand(2, scriptSize),
			"entries":  scriptCommand(1, scriptEntries),
			"concat":   scriptCommand(1, scriptConcat),
			"truncate": scriptCommand(2, scriptTruncate),
			"mkfifo":   scriptCommand(1, scriptMkfifo),
		},
	})
}

const tmpfs = "/dev/shm"

func hasTmpfs() bool {
	volume, err := disk.VolumeOf(tmpfs)
	return err == nil && volume.InMemory()
}

type command = func(ts *testscript.TestScript, negated bool, args []string)

func scriptCommand(minArgs int, run func(*testscript.TestScript, []string)) command {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < minArgs {
			ts.Fatalf("this command takes no ! and at least %d arguments", minArgs)
		}
		run(ts, args)
	}
}

func scriptStatus(ts *testscript.TestScript, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func scriptSHA256(ts *testscript.TestScript, args []string) {
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(ts.ReadFile(args[0])))); got != args[1] {
		ts.Fatalf("%s has the hash %s", args[0], got)
	}
}

func scriptSize(ts *testscript.TestScript, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	if strconv.FormatInt(info.Size(), 10) != args[1] {
		ts.Fatalf("%s has %d bytes", args[0], info.Size())
	}
}

func scriptEntries(ts *testscript.TestScript, args []string) {
	entries, err := os.ReadDir(ts.MkAbs(args[0]))
	ts.Check(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if !slices.Equal(names, slices.Sorted(slices.Values(args[1:]))) {
		ts.Fatalf("%s holds %q", args[0], names)
	}
}

func scriptConcat(ts *testscript.TestScript, args []string) {
	var data []byte
	for _, name := range args[1:] {
		data = append(data, ts.ReadFile(name)...)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}

func scriptTruncate(ts *testscript.TestScript, args []string) {
	size, err := strconv.ParseInt(args[1], 10, 64)
	ts.Check(err)
	ts.Check(os.Truncate(ts.MkAbs(args[0]), size))
}

func scriptMkfifo(ts *testscript.TestScript, args []string) {
	ts.Check(syscall.Mkfifo(ts.MkAbs(args[0]), 0o666))
}
