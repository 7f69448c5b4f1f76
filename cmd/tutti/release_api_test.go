package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const module = "github.com/tutti-gateway/tutti/"

func TestReleasedAPI(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}} {{.Export}}{{end}}`, "./...")
	list.Dir = testenv.Root()
	list.Stderr = os.Stderr
	listed, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	a := api{seen: map[*types.TypeName]bool{}}
	for line := range strings.Lines(string(listed)) {
		path, archive, _ := strings.Cut(strings.TrimSpace(line), " ")
		if isInternal(path) {
			continue
		}
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(archive) }).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			a.object(pkg.Scope().Lookup(name))
		}
	}
	for _, line := range a.lines {
		for _, name := range internalType.FindAllString(line, -1) {
			if !slices.ContainsFunc(a.lines, func(other string) bool { return strings.HasPrefix(other, name+" ") }) {
				t.Errorf("another module cannot name %s, and no alias or field lets it out: %s", name, line)
			}
		}
	}
	expectPinned(t, "api.txt", a.lines)
}

var internalType = regexp.MustCompile(`[\w/]*\binternal/[\w/]+\.\w+`)

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// api lists what another module can use, with the internal types that an alias or a field lets out.
type api struct {
	lines []string
	seen  map[*types.TypeName]bool
}

func short(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

func (a *api) add(o types.Object, format string, args ...any) {
	a.lines = append(a.lines, short(o.Pkg())+"."+o.Name()+fmt.Sprintf(format, args...))
}

func (a *api) object(o types.Object) {
	if !o.Exported() {
		return
	}
	switch o := o.(type) {
	case *types.Const:
		a.add(o, " const %s = %s", spell(o.Type()), o.Val())
	case *types.TypeName:
		a.named(o)
	default:
		a.add(o, " %s", spell(o.Type()))
	}
}

func (a *api) named(o *types.TypeName) {
	if a.seen[o] {
		return
	}
	a.seen[o] = true
	if o.IsAlias() {
		a.add(o, " = %s", spell(types.Unalias(o.Type())))
		a.letOut(o.Type())
		return
	}
	if fields, ok := o.Type().Underlying().(*types.Struct); ok {
		a.add(o, " struct")
		for field := range fields.Fields() {
			if field.Exported() {
				a.add(o, ".%s %s", field.Name(), spell(field.Type()))
				a.letOut(field.Type())
			}
		}
	} else { // an interface is one line, since a new method breaks those who implement it
		a.add(o, " type %s", spell(o.Type().Underlying()))
	}
	if short(o.Pkg()) == "kserve/pb" {
		return // its methods are generated from its fields
	}
	for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if method.Obj().Exported() {
			a.add(o, ".%s %s", method.Obj().Name(), spell(method.Type()))
		}
	}
}

func (a *api) letOut(t types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if pkg := t.Obj().Pkg(); pkg != nil && isInternal(pkg.Path()) {
			a.named(t.Obj())
		}
	case interface{ Elem() types.Type }:
		a.letOut(t.Elem())
	}
}

// spell writes a type without the names of parameters, which are free to change.
func spell(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, short)
	}
	tuple := func(vars *types.Tuple) string {
		var all []string
		for v := range vars.Variables() {
			all = append(all, spell(v.Type()))
		}
		return strings.Join(all, ", ")
	}
	parameters := tuple(f.Params())
	if f.Variadic() {
		parameters += "..."
	}
	return fmt.Sprintf("func(%s) (%s)", parameters, tuple(f.Results()))
}
