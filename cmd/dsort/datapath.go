package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/location"
)

// fileOption matches what gensort and valsort take after a file's name. None of these options changes the data.
var fileOption = regexp.MustCompile(
	`(?i)^(buf|buffered|dir|direct|(tr|trans|transfer)[=:]\d+[kmg]?|(co|count)[=:]\d+)$`)

// dropFileOptions turns FILE,opts into FILE. A name that exists is taken as it is.
func dropFileOptions(arg string) (string, error) {
	if _, err := os.Lstat(arg); err == nil || location.IsObject(arg) {
		return arg, nil
	}
	dir, base := filepath.Split(arg)
	fields := strings.Split(base, ",")
	for _, option := range fields[1:] {
		if !fileOption.MatchString(option) {
			return "", cli.Usagef("%q after the comma in %s is not a file option; "+
				"they are buf, dir, trans=N and count=N", option, arg)
		}
	}
	return dir + fields[0], nil
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
