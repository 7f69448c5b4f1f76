package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// shownPrograms are the Go files that the manual offers as examples.
var shownPrograms = []string{
	"docs/library/*.go",
	"postprocess/classify/*.go",
	"kserve/client/example_test.go",
	"gateway/konduit/example_test.go",
}

// TestReleasedAPI pins the Go names that the manual shows. No other name is promised.
func TestReleasedAPI(t *testing.T) {
	exports, imports := loadExports(t)
	used := usedByPrograms(t, imports)
	passages := shownPassages(t)

	var offered, shown []string
	var pinned []export
	for _, e := range exports {
		offered = append(offered, e.line())
		named := slices.ContainsFunc(passages, func(p passage) bool { return p.names(e) })
		if !strings.Contains(e.pkg+"/", "internal/") && (named || used[e.object] || isKind(e)) {
			pinned = append(pinned, e)
		}
	}
	for _, e := range withWhatTheyNeed(pinned, exports, passages) {
		shown = append(shown, e.line())
	}
	expectPinnedAmong(t, "api.txt", shown, offered)
}

// isKind reports whether an export is one of tutti's own step kinds, which the library page names by their ending.
func isKind(e export) bool {
	return strings.HasSuffix(e.name, "Kind") && strings.HasSuffix(strings.TrimSuffix(e.line(), ")"), "dag.Kind")
}

// usedByPrograms returns the objects that shownPrograms use.
func usedByPrograms(t *testing.T, imports types.Importer) map[types.Object]bool {
	t.Helper()
	used := map[types.Object]bool{}
	for _, pattern := range shownPrograms {
		paths, _ := filepath.Glob(filepath.Join(testenv.Root(), pattern))
		if paths == nil {
			t.Fatalf("%s is gone", pattern)
		}
		for _, path := range paths {
			positions := token.NewFileSet()
			file, err := parser.ParseFile(positions, path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			// A file is checked without the rest of its package, so its errors mean nothing. The compiler checks it whole.
			config := types.Config{Importer: imports, Error: func(error) {}}
			info := types.Info{Uses: map[*ast.Ident]types.Object{}}
			_, _ = config.Check("example", positions, []*ast.File{file}, &info)
			for _, object := range info.Uses {
				used[origin(object)] = true
			}
		}
	}
	return used
}

// origin returns the declared form of a member of a generic type.
func origin(object types.Object) types.Object {
	switch object := object.(type) {
	case *types.Var:
		return object.Origin()
	case *types.Func:
		return object.Origin()
	}
	return object
}

// passage is a part of the manual that shows Go names.
type passage struct {
	// words has each name in its code, as NAME and, where it follows a dot, also as QUALIFIER.NAME.
	words []string
	// packages are those to which a name with no qualifier may belong.
	packages []string
}

// names reports whether the passage names a package's own name, or a member along with its type.
func (p passage) names(e export) bool {
	if strings.Contains(e.name, ".") {
		return slices.Contains(p.words, e.name)
	}
	qualified := slices.Contains(p.words, path.Base(e.pkg)+"."+e.name)
	return qualified || slices.Contains(p.packages, e.pkg) && slices.Contains(p.words, e.name)
}

// mayName reports whether the passage has the name of a member, whatever its type.
func (p passage) mayName(e export) bool {
	return slices.Contains(p.packages, e.pkg) && slices.Contains(p.words, e.object.Name())
}

var (
	codeSpan   = regexp.MustCompile("(?s)```go.*?```|`[^`\n]+`")
	dottedName = regexp.MustCompile(`[\w/]+(\.\w+)*`)
)

func wordsOf(text string) (words []string) {
	for _, dotted := range dottedName.FindAllString(strings.Join(codeSpan.FindAllString(text, -1), " "), -1) {
		parts := strings.Split(dotted, ".")
		words = append(words, parts...)
		for i := range len(parts) - 1 {
			words = append(words, parts[i]+"."+parts[i+1])
		}
	}
	return words
}

func shownPassages(t *testing.T) []passage {
	t.Helper()
	passages := []passage{
		{words: wordsOf(section(t, "go-client.md", "")), packages: []string{"kserve", "kserve/client", "tensor"}},
		{words: wordsOf(section(t, "tokenizers.md", "In your own Go program")), packages: []string{"preprocess/tokenizer"}},
		{words: wordsOf(section(t, "contributing.md", "Adding a kind"))},
	}
	// A row of the library page's table names its packages, and then their names.
	for line := range strings.Lines(section(t, "library.md", "")) {
		words := wordsOf(line)
		passages = append(passages, passage{words: words, packages: words})
	}
	return passages
}

// section returns the text under a page's heading, or the whole page if the heading is empty.
func section(t *testing.T, page, heading string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	if heading == "" {
		return string(text)
	}
	_, below, found := strings.Cut(string(text), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", page, heading)
	}
	below, _, _ = strings.Cut(below, "\n## ")
	return below
}

// optionStruct matches the structs that exist to be filled in by a caller. Each keeps all its fields.
var optionStruct = regexp.MustCompile(`(Options|Limits|Sites|Route|Override|Class|batch\.(Model|Tensor|Axis)|dagtest\.(Case|Example))$`)

// withWhatTheyNeed adds to some exports the types that their lines mention. Of those types it adds the members
// that a passage may name, and the fields of option structs.
func withWhatTheyNeed(pinned, exports []export, passages []passage) []export {
	needed := map[string][]export{} // by type, as PACKAGE.TYPE
	for _, e := range exports {
		typeName, _, _ := strings.Cut(e.name, ".")
		owner := e.pkg + "." + typeName
		_, isType := e.object.(*types.TypeName)
		_, isField := e.object.(*types.Var)
		named := slices.ContainsFunc(passages, func(p passage) bool { return p.mayName(e) })
		if isType || named || isField && optionStruct.MatchString(owner) {
			needed[owner] = append(needed[owner], e)
		}
	}
	for i := 0; i < len(pinned); i++ {
		line := pinned[i].line()
		for _, name := range dottedName.FindAllString(line, -1) {
			pinned = append(pinned, needed[name]...)
			delete(needed, name)
		}
	}
	return pinned
}
