//go:build man

package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// With this tag the program only writes its man pages, into the directory that it is given.
func init() {
	root := rootCommand()
	escapeHelp(root)
	header := &doc.GenManHeader{Section: "1", Source: "dsort " + resultfile.Version(), Manual: "dsort"}
	if err := doc.GenManTree(root, header, os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// escapeHelp keeps the help from being read as Markdown, which the pages are made through.
func escapeHelp(cmd *cobra.Command) {
	escape := strings.NewReplacer(`*`, `\*`, `_`, `\_`, `<`, `\<`, `[`, `\[`).Replace
	cmd.Long = escape(cmd.Long)
	cmd.DisableAutoGenTag = true
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { f.Usage = escape(f.Usage) })
	for _, sub := range cmd.Commands() {
		escapeHelp(sub)
	}
}
