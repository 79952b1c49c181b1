package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// suite is one revision's test binaries, by import path.
type suite map[string]binary

type binary struct{ path, dir string }

func output(ctx context.Context, dir, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	cmd.WaitDelay = 10 * time.Second
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s",
			program, strings.Join(args, " "), err, bytes.TrimSpace(append(stdout, stderr.Bytes()...)))
	}
	return stdout, nil
}

// export writes a revision's files into a new directory.
func export(ctx context.Context, revision, dir string) error {
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	if _, err := output(ctx, ".", "git", "archive", "--output", dir+".tar", "--end-of-options", revision); err != nil {
		return err
	}
	_, err := output(ctx, dir, "tar", "-xf", dir+".tar")
	return err
}

// build compiles the tests of the packages that have benchmarks. It passes over those that the revision lacks.
func build(ctx context.Context, root, into string, patterns []string) (suite, error) {
	const fields = "-json=ImportPath,Dir,TestGoFiles,XTestGoFiles"
	list, err := output(ctx, root, "go", append([]string{"list", "-e", fields}, patterns...)...)
	if err != nil {
		return nil, err
	}
	s := suite{}
	for packages := json.NewDecoder(bytes.NewReader(list)); packages.More(); {
		var pkg struct {
			ImportPath, Dir           string
			TestGoFiles, XTestGoFiles []string
		}
		if err := packages.Decode(&pkg); err != nil {
			return nil, err
		}
		for _, file := range slices.Concat(pkg.TestGoFiles, pkg.XTestGoFiles) {
			source, err := os.ReadFile(filepath.Join(pkg.Dir, file))
			if err != nil {
				return nil, err
			}
			if bytes.Contains(source, []byte("\nfunc Benchmark")) {
				s[pkg.ImportPath] = binary{filepath.Join(into, pkg.ImportPath+".test"), pkg.Dir}
			}
		}
	}
	for pkg, b := range s {
		// With paths trimmed, the revisions share the build cache, and equal code is laid out alike.
		if _, err := output(ctx, root, "go", "test", "-c", "-trimpath", "-vet=off", "-o", b.path, pkg); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s suite) packages() []string { return slices.Collect(maps.Keys(s)) }

func (s suite) run(ctx context.Context, pkg, pattern string, benchtime time.Duration) ([]byte, error) {
	b, ok := s[pkg]
	if !ok {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	return output(ctx, b.dir, b.path, "-test.run=^$", "-test.bench="+pattern, "-test.benchtime="+benchtime.String())
}
