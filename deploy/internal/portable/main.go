// Command portable type-checks the module's packages for other systems, named as in darwin/arm64.
//
// A real build for each would compile every dependency again. This command reads only their declarations, and takes seconds.
// The check needs no C compiler for those systems, so it covers the packages that use cgo too, short of the C itself.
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

// listedPackage is a package as go list describes it.
type listedPackage struct {
	ImportPath, Dir   string
	GoFiles, CgoFiles []string
	ImportMap         map[string]string
	DepOnly           bool
}

// importerFunc makes a function a types.Importer.
type importerFunc func(path string) (*types.Package, error)

func (i importerFunc) Import(path string) (*types.Package, error) { return i(path) }

func main() {
	log.SetFlags(0)
	for _, system := range os.Args[1:] {
		if err := check(system); err != nil {
			log.Fatalf("%s: %v", system, err)
		}
	}
}

// check type-checks the module for one system, and returns all faults.
func check(system string) error {
	goos, goarch, _ := strings.Cut(system, "/")
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,CgoFiles,ImportMap,DepOnly", "./...")
	list.Env = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=1")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return err
	}

	c := checker{
		sizes:     types.SizesFor("gc", goarch),
		positions: token.NewFileSet(),
		checked:   map[string]*types.Package{"unsafe": types.Unsafe},
	}
	packages := json.NewDecoder(bytes.NewReader(out))
	for packages.More() { // go list prints each package after its imports
		var pkg listedPackage
		if err := packages.Decode(&pkg); err != nil {
			return err
		}
		if err := c.checkPackage(pkg); err != nil {
			return err
		}
	}
	if len(c.faults) > 0 {
		return fmt.Errorf("does not compile:\n%w", errors.Join(c.faults...))
	}
	return nil
}

// A checker type-checks the packages of one system.
type checker struct {
	sizes     types.Sizes
	positions *token.FileSet
	checked   map[string]*types.Package // by import path
	faults    []error
}

// checkPackage adds a package's type errors to c.faults, and fails only if a file cannot be parsed.
// The package's imports must have been checked.
func (c *checker) checkPackage(pkg listedPackage) error {
	if c.checked[pkg.ImportPath] != nil {
		return nil
	}
	var files []*ast.File
	for _, name := range slices.Concat(pkg.GoFiles, pkg.CgoFiles) {
		file, err := parser.ParseFile(c.positions, filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		files = append(files, file)
	}

	isCgoDependency := pkg.DepOnly && len(pkg.CgoFiles) > 0
	config := types.Config{
		IgnoreFuncBodies: pkg.DepOnly,
		FakeImportC:      true,
		Sizes:            c.sizes,
		Importer: importerFunc(func(path string) (*types.Package, error) {
			return c.checked[cmp.Or(pkg.ImportMap[path], path)], nil
		}),
		Error: func(err error) {
			// Whatever is declared in C has an invalid type here.
			if !isCgoDependency && !strings.Contains(err.Error(), "invalid type") {
				c.faults = append(c.faults, fmt.Errorf("\t%w", err))
			}
		},
	}
	c.checked[pkg.ImportPath], _ = config.Check(pkg.ImportPath, c.positions, files, nil) // config.Error gets every error
	return nil
}
