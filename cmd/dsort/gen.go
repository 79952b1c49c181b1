package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/cli/sidefile"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/progress/live"
)

type genFlags struct {
	gensort.GenerateOptions
	ascii, skew, teragen, checksum bool
	files                          int
	hosts                          onHosts
}

func genCommand() *cobra.Command {
	var g genFlags
	cmd := g.command()
	g.addHosts(cmd)
	return cmd
}

// command returns the command as the gensort link has it.
func (g *genFlags) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gen [flags] COUNT|SIZE PATH",
		Short: "Generate records, byte for byte as gensort does",
		Long: "Writes COUNT records, or as many as fit in SIZE, to PATH; - is standard output.\n" +
			"Records have 100 bytes unless --record-size says otherwise; the first ten are the key.\n" +
			"A file appears only when it is whole. Without --force, it replaces only data that gen made.",
		Example: "  dsort gen 1GB input\n  dsort gen -a -c -b1000000 1000000 second-million\n" +
			"  dsort gen --files 16 100GB inputs\n  dsort gen --data zipf --record-size 32 1GB input",
		Args: cli.Arguments(2, 2),
		RunE: g.run,
	}
	flags := cmd.Flags()
	flags.BoolVarP(&g.ascii, "ascii", "a", false, "write lines of printable text")
	flags.BoolVarP(&g.skew, "skew", "s", false, "give keys long shared prefixes")
	flags.BoolVar(&g.teragen, "teragen", false, "write the records of Hadoop's TeraGen")
	flags.Var(flagvalue.Choice(&g.Kind, gensort.AllKinds()...), "data",
		"write records of this `KIND`: binary (the default), ascii, skew, ascii-skew, teragen, sorted, reversed, "+
			"few or zipf")
	flags.IntVar(&g.RecordSize, "record-size", gensort.RecordSize, "use records of this many `BYTES`")
	flags.BoolVarP(&g.checksum, "checksum", "c", false, "print the checksum on standard error")
	flags.TextVarP(&g.Begin, "begin", "b", gensort.Number{}, "start at record number `N`, of up to 128 bits")
	flags.IntVarP(&g.Threads, "threads", "t", 0, "generate on at most `N` threads (default: the usable cores)")
	flags.IntVar(&g.files, "files", 0, "fill the new or empty directory PATH with `N` parts")
	return cmd
}

func (g *genFlags) run(cmd *cobra.Command, args []string) (err error) {
	if g.Kind, err = g.kind(); err != nil {
		return err
	}
	if err := (record.Layout{Size: g.RecordSize, KeySize: 1}).Check(); err != nil {
		return cli.Usagef("%w", err)
	}
	if g.Count, err = g.parseCount(args[0]); err != nil {
		return cli.Usagef("%w", err)
	}
	if err := g.Check(); err != nil {
		return cli.Usagef("%w", err)
	}
	if cmd.Flags().Changed("files") && (g.files < 1 || g.files > input.MaxFiles) {
		return cli.Usagef("--files %d is not between 1 and %d", g.files, input.MaxFiles)
	}
	switch onHosts, err := g.hosts.find(cmd, g.Threads, args[1:]); {
	case err != nil:
		return err
	case onHosts:
		return g.runOnHosts(cmd, args[1:])
	case len(args) > 2:
		return cli.Usagef("%w", cli.Arguments(2, 2)(cmd, args))
	}
	return g.runHere(cmd, args[1])
}

func (g *genFlags) runHere(cmd *cobra.Command, given string) error {
	path, err := dropFileOptions(given)
	if err != nil {
		return err
	}
	isDir, err := output.IsDirectory(disk.FS{}.Until(cmd.Context()), path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrPermission): // one may write objects without the right to list them
		return err
	case g.files > 0 && stream.IsOutput(path):
		return cli.Usagef("--files needs a directory, and %s is not one", path)
	case g.files == 0 && isDir:
		return fmt.Errorf("%s is a directory; name a file, or pass --files N to fill it", path)
	case g.files == 0 && !cmd.HasParent() && !location.IsObject(path) && !isDirectory(filepath.Dir(path)):
		return fmt.Errorf("cannot write %s: no such file or directory", path) // The original makes no directory.
	}
	if g.files == 0 {
		if err := g.checkReplace(cmd, path); err != nil {
			return err
		}
	}

	terminal := cmd.ErrOrStderr()
	if stream.IsStdout(path) {
		terminal = io.Discard // A bar would draw over whatever the rest of the pipeline prints.
	}
	bar := live.NewBar(terminal, "generate", g.Count*int64(g.RecordSize))
	g.Progress = bar.Add
	checksum, err := g.generate(cmd.Context(), path)
	bar.Close()
	if err == nil && g.checksum {
		_, err = fmt.Fprintln(cmd.ErrOrStderr(), checksum)
	}
	return err
}

func (g *genFlags) kind() (gensort.Kind, error) {
	switch {
	case g.Kind != "" && (g.teragen || g.ascii || g.skew):
		return "", cli.Usagef("--data names the kind of record; drop it, or -a, -s and --teragen")
	case g.Kind != "":
		return g.Kind, nil
	case g.teragen && (g.ascii || g.skew):
		return "", cli.Usagef("TeraGen has no ASCII or skewed records; drop --teragen, or -a and -s")
	case g.teragen:
		return gensort.TeraGen, nil
	case g.ascii && g.skew:
		return gensort.ASCIISkew, nil
	case g.ascii:
		return gensort.ASCII, nil
	case g.skew:
		return gensort.Skew, nil
	}
	return gensort.Binary, nil
}

func (g *genFlags) generate(ctx context.Context, path string) (gensort.Checksum, error) {
	switch {
	case g.files > 0:
		return gensort.GenerateDir(ctx, path, g.files, g.GenerateOptions)
	case path == os.DevNull:
		return gensort.Generate(ctx, io.Discard, g.GenerateOptions)
	case !stream.IsOutput(path):
		return gensort.GenerateFile(ctx, path, g.GenerateOptions)
	}
	return parallel.UnlessCancelled(ctx, func() (checksum gensort.Checksum, err error) {
		err = stream.Write(ctx, path, func(w io.Writer) error {
			checksum, err = gensort.Generate(ctx, w, g.GenerateOptions)
			return err
		})
		return checksum, err
	})
}

// hadoopCount is a count as Hadoop's teragen takes it: in thousands, millions, billions or trillions of rows.
var hadoopCount = regexp.MustCompile(`^(\d+)\s*([kmbt])$`)

// parseCount reads a number of records, or a size that it rounds down to whole records. It refuses a size that must
// have been meant as a count.
func (g *genFlags) parseCount(text string) (int64, error) {
	text = strings.TrimSpace(text)
	recordSize := int64(g.RecordSize)
	count, err := strconv.ParseUint(text, 10, 64)
	if errors.Is(err, strconv.ErrRange) || count > uint64(math.MaxInt64/recordSize) {
		return 0, fmt.Errorf("%s records are more than a file can hold; make them in parts, with -b", text)
	}
	if err == nil {
		return int64(count), nil
	}
	size, err := flagvalue.ParseSize(text)
	if err != nil {
		return 0, fmt.Errorf("%q is neither a count of records, like 1000000, nor a size, like 100MB or 1.5GB", text)
	}
	if parts := hadoopCount.FindStringSubmatch(strings.ToLower(text)); parts != nil && g.Kind == gensort.TeraGen {
		rows := parts[1] + strings.Repeat("000", strings.Index("kmbt", parts[2])+1)
		advice := fmt.Sprintf("write %s for the rows", rows)
		switch {
		case size < recordSize: // nobody means a size that holds no record
		case parts[2] == "b":
			advice += fmt.Sprintf(", or the count %d for the size", size/recordSize)
		default:
			advice += fmt.Sprintf(", or %s%sB for the size", parts[1], strings.ToUpper(parts[2]))
		}
		return 0, fmt.Errorf("%s is a count of rows to Hadoop's teragen, and a size to dsort; %s", text, advice)
	}
	if size < recordSize && strings.ContainsAny(text, "123456789") {
		return 0, fmt.Errorf("the size %s holds no record of %d bytes; "+
			"write a count as a plain number, like 50, or a larger size, like 50MB", text, recordSize)
	}
	return size / recordSize, nil
}

// checkReplace refuses to write over anything but what gen has made.
func (g *genFlags) checkReplace(cmd *cobra.Command, path string) error {
	generated := sidefile.Format{Name: "data that gen made", Is: func(content *io.SectionReader) (bool, error) {
		return gensort.IsGenerated(content, g.GenerateOptions)
	}}
	// An object that takes a free key while gen runs is another program's, and the store can refuse to replace it.
	if force, err := cmd.Flags().GetBool("force"); err == nil && !force && location.IsObject(path) {
		_, err := disk.FS{}.Until(cmd.Context()).Store().Head(location.ObjectAt(path))
		g.NoReplace = errors.Is(err, fs.ErrNotExist)
	}
	err := generated.CheckReplace(cmd.Context(), cmd.Flags(), path)
	// One may write objects without the right to see whether a key is taken. The store then decides.
	if location.IsObject(path) && errors.Is(err, fs.ErrPermission) {
		g.NoReplace = true
		return nil
	}
	return err
}
