package main

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

const referencePath = "../../docs/reference.md"

var writeReference = flag.Bool("write-reference", false, "write "+referencePath+" instead of checking it")

const referenceIntro = "# Reference\n\n" +
	"`dsort COMMAND --help` has one command's flags, and `dsort help exit-codes` and `dsort help environment` have " +
	"those sections.\n`make reference` generates this page from the code.\n"

func TestTheReferenceIsThatOfTheCode(t *testing.T) {
	want := referenceIntro + flagReference(rootCommand())
	for _, topic := range helpTopics() {
		title := strings.ToUpper(topic.Use[:1]) + strings.ReplaceAll(topic.Use[1:], "-", " ")
		want += fmt.Sprintf("\n## %s\n\n```text\n%s\n```\n", title, topic.Long)
	}
	want += fieldReference(t)
	if *writeReference {
		if err := os.WriteFile(referencePath, []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != want {
		t.Errorf("%s is not that of the code (%v); run make reference", referencePath, err)
	}
}

// flagReference has a row for each flag and meaning, with the commands that take it.
func flagReference(root *cobra.Command) string {
	type row struct{ name, synopsis, meaning string }
	commands := map[row][]string{}
	var visit func(cmd *cobra.Command, name string)
	visit = func(cmd *cobra.Command, name string) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			alone := pflag.NewFlagSet("", pflag.ContinueOnError)
			alone.AddFlag(f)
			synopsis, meaning, _ := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "   ")
			r := row{f.Name, synopsis, strings.Join(strings.Fields(meaning), " ")}
			if !f.Hidden && f.Name != "version" && !slices.Contains(commands[r], name) {
				commands[r] = append(commands[r], name)
			}
		})
		for _, sub := range cmd.Commands() {
			if cmd != root {
				visit(sub, name)
			} else if sub.Name() != "completion" {
				visit(sub, sub.Name())
			}
		}
	}
	visit(root, "all")
	text := "\n## Flags\n\n| Flag | Commands | Meaning |\n|---|---|---|\n"
	escape := strings.NewReplacer("|", `\|`, "*", `\*`, "$", `\$`).Replace
	for _, r := range slices.SortedFunc(maps.Keys(commands), func(a, b row) int {
		return strings.Compare(a.name+" "+commands[a][0], b.name+" "+commands[b][0])
	}) {
		text += fmt.Sprintf("| `%s` | %s | %s |\n", escape(r.synopsis), strings.Join(commands[r], ", "),
			escape(r.meaning))
	}
	return text
}

const fieldsIntro = "\n## The result file\n\n" +
	"`--json` writes it. Sizes are bytes, rates are bytes per second, and a `worker` is an index into its trial's " +
	"`workers`.\nFields may be added, and none is removed.\n"

// fieldWriter describes the objects of the result file by the comments of their Go types.
type fieldWriter struct {
	// comments has the text of each type and of each field, by "Type" and "Type.Field".
	comments map[string]string
	// places has the path at which each type first appears.
	places map[reflect.Type]string
	text   strings.Builder
}

func fieldReference(t *testing.T) string {
	w := fieldWriter{comments: map[string]string{}, places: map[reflect.Type]string{}}
	for _, pattern := range []string{"../../internal/measure/resultfile/*.go", "../../internal/measure/meter/*.go"} {
		paths, _ := filepath.Glob(pattern) // the pattern is sound
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			w.readComments(file)
		}
	}
	w.describe(reflect.TypeFor[resultfile.File](), "")
	return fieldsIntro + w.text.String()
}

func (w *fieldWriter) readComments(file *ast.File) {
	for _, declaration := range file.Decls {
		group, isGroup := declaration.(*ast.GenDecl)
		if !isGroup || group.Tok != token.TYPE {
			continue
		}
		spec := group.Specs[0].(*ast.TypeSpec)
		if fields, isStruct := spec.Type.(*ast.StructType); isStruct && spec.Name.IsExported() {
			w.comments[spec.Name.Name] = group.Doc.Text()
			for _, f := range fields.Fields.List {
				if len(f.Names) > 0 {
					w.comments[spec.Name.Name+"."+f.Names[0].Name] = f.Doc.Text() + f.Comment.Text()
				}
			}
		}
	}
}

// storedField is a field of the JSON object, and the Go type that declares it.
type storedField struct {
	reflect.StructField
	key, owner string
}

func storedFields(object reflect.Type) (fields []storedField) {
	for f := range object.Fields() {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous {
			fields = append(fields, storedFields(f.Type)...)
		} else if key != "" && key != "-" {
			fields = append(fields, storedField{f, key, object.Name()})
		}
	}
	return fields
}

var goName = regexp.MustCompile(`\b(?:[A-Z]\w*\.)?[A-Z]\w*`)

// inKeys rewrites a comment with the keys of the JSON file in place of Go's names for the fields.
func inKeys(comment string, fields []storedField) string {
	return goName.ReplaceAllStringFunc(strings.Join(strings.Fields(comment), " "), func(name string) string {
		among := fields
		if owner, field, isQualified := strings.Cut(name, "."); isQualified {
			among = storedFields(map[string]reflect.Type{
				"Trial": reflect.TypeFor[resultfile.Trial](), "Settings": reflect.TypeFor[resultfile.Settings](),
				"Worker": reflect.TypeFor[resultfile.Worker](), "Host": reflect.TypeFor[resultfile.Host](),
			}[owner])
			name = field
		}
		if i := slices.IndexFunc(among, func(f storedField) bool { return f.Name == name }); i >= 0 {
			return "`" + among[i].key + "`"
		}
		return name
	})
}

func (w *fieldWriter) describe(object reflect.Type, path string) {
	w.places[object] = path
	fields := storedFields(object)
	var keys, notes []string
	for _, f := range fields {
		keys = append(keys, "`"+f.key+"`")
		// An embedded type's fields are described only once.
		note := inKeys(w.comments[f.owner+"."+f.Name], fields)
		delete(w.comments, f.owner+"."+f.Name)
		if strings.Contains(note, "`"+f.key+"`") {
			notes = append(notes, "- "+note+"\n")
		} else if note != "" {
			notes = append(notes, "- `"+f.key+"`: "+note+"\n")
		}
	}
	name := "**`" + path + "`**"
	if path == "" {
		name = "**The file**"
	}
	about := inKeys(strings.TrimPrefix(w.comments[object.Name()], object.Name()), fields)
	fmt.Fprintf(&w.text, "\n%s %s It has %s.\n%s", name, about, strings.Join(keys, ", "), strings.Join(notes, ""))
	for _, f := range fields {
		inner, innerPath := f.Type, strings.TrimPrefix(path+"."+f.key, ".")
		if inner.Kind() == reflect.Slice {
			innerPath += "[]"
		}
		if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if _, isDescribed := w.places[inner]; !isDescribed && w.comments[inner.Name()] != "" {
			w.describe(inner, innerPath)
		}
	}
}

func TestTheHelpNamesEveryVariableThatUsersMeet(t *testing.T) {
	// These pass only between dsort's own processes.
	known := helpTopics()[1].Long + " DSORT_SUPERVISED DSORT_QUOTAS DSORT_LISTEN DSORT_STORE_CA_"
	variable := regexp.MustCompile(`"(DSORT_[A-Z_]+)`)
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{"bin", "dist", "test", "tools"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, found := range variable.FindAllSubmatch(source, -1) {
			if !strings.Contains(known, string(found[1])) {
				t.Errorf("%s has %s, which 'dsort help environment' lacks", path, found[1])
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
