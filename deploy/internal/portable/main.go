// Command portable type-checks the module's packages for other systems, named as in darwin/arm64.
//
// A real build for each would compile every dependency again. This reads only their declarations, and takes seconds.
// It needs no C compiler for those systems, so it covers the packages that use cgo too, short of the C itself.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// listed is a package as go list describes it.
type listed struct {
	ImportPath, Dir   string
	GoFiles, CgoFiles []string
	ImportMap         map[string]string
	DepOnly           bool
}

type importer func(path string) (*types.Package, error)

func (i importer) Import(path string) (*types.Package, error) { return i(path) }

func main() {
	log.SetFlags(0)
	for _, system := range os.Args[1:] {
		if err := check(system); err != nil {
			log.Fatalf("%s: %v", system, err)
		}
	}
}

func check(system string) error {
	goos, goarch, _ := strings.Cut(system, "/")
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,CgoFiles,ImportMap,DepOnly", "./...")
	list.Env = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=1")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return err
	}
	var faults []error
	positions := token.NewFileSet()
	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); { // each comes after its imports
		var p listed
		if err := packages.Decode(&p); err != nil {
			return err
		}
		if checked[p.ImportPath] != nil {
			continue
		}
		var files []*ast.File
		for _, name := range slices.Concat(p.GoFiles, p.CgoFiles) {
			file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			files = append(files, file)
		}
		config := types.Config{
			IgnoreFuncBodies: p.DepOnly, FakeImportC: true, Sizes: types.SizesFor("gc", goarch),
			Importer: importer(func(path string) (*types.Package, error) { return checked[cmp.Or(p.ImportMap[path], path)], nil }),
			Error: func(err error) {
				// Whatever is declared in C has an invalid type here.
				if (!p.DepOnly || len(p.CgoFiles) == 0) && !strings.Contains(err.Error(), "invalid type") {
					faults = append(faults, fmt.Errorf("\t%w", err))
				}
			},
		}
		checked[p.ImportPath], _ = config.Check(p.ImportPath, positions, files, nil) // Error has had its faults
	}
	if len(faults) > 0 {
		return fmt.Errorf("does not compile:\n%w", errors.Join(faults...))
	}
	return nil
}
