package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const module = "github.com/tutti-gateway/tutti/"

// export is a name that another module can use.
type export struct {
	pkg    string // without the module's path
	name   string // NAME or TYPE.MEMBER
	object types.Object
}

// line returns the export as api.txt has it.
func (e export) line() string {
	prefix := e.pkg + "." + e.name + " "
	switch object := e.object.(type) {
	case *types.Const:
		return fmt.Sprintf("%sconst %s = %s", prefix, spell(object.Type()), object.Val())
	case *types.TypeName:
		if object.IsAlias() {
			return prefix + "= " + spell(types.Unalias(object.Type()))
		}
		if _, ok := object.Type().Underlying().(*types.Struct); ok {
			return prefix + "struct"
		}
		// An interface is one line, since a new method breaks those who implement it.
		return prefix + "type " + spell(object.Type().Underlying())
	}
	return prefix + spell(e.object.Type())
}

// loadExports returns the exports of the module's packages, and the importer that made their objects.
// Those of internal packages are among them, since an alias may let one out.
func loadExports(t *testing.T) ([]export, types.Importer) {
	t.Helper()
	const format = `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}} {{.Export}}{{end}}`
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", format, "./...")
	list.Dir = testenv.Root()
	list.Stderr = os.Stderr
	listed, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	archives := map[string]string{}
	for line := range strings.Lines(string(listed)) {
		path, archive, _ := strings.Cut(strings.TrimSpace(line), " ")
		archives[path] = archive
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(archives[path])
	})

	var exports []export
	for path := range archives {
		if !strings.HasPrefix(path, module) {
			continue
		}
		pkg, err := imports.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				exports = append(exports, export{pkg: shortPath(pkg), name: name, object: object})
				exports = append(exports, membersOf(object)...)
			}
		}
	}
	return exports, imports
}

// membersOf returns the exported fields and methods of a type.
func membersOf(object types.Object) (members []export) {
	if name, ok := object.(*types.TypeName); !ok || name.IsAlias() {
		return nil
	}
	add := func(member types.Object) {
		if member.Exported() {
			members = append(members, export{pkg: shortPath(object.Pkg()), name: object.Name() + "." + member.Name(), object: member})
		}
	}
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			add(field)
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		add(method.Obj())
	}
	return members
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module) }

// spell writes a type without the names of parameters, which are free to change.
func spell(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, shortPath)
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
