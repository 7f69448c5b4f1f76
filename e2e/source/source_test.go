// Package source holds the rules on the source code that no linter has.
package source

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// goFiles parses every Go file that is not generated. The keys are paths from the root of the repository.
func goFiles(t *testing.T) (*token.FileSet, map[string]*ast.File) {
	t.Helper()
	root := os.DirFS(testenv.Root())
	positions := token.NewFileSet()
	files := map[string]*ast.File{}
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case filepath.Ext(path) != ".go":
			return nil
		}
		text, err := fs.ReadFile(root, path)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(positions, path, text, parser.ParseComments|parser.SkipObjectResolution)
		if err == nil && !ast.IsGenerated(file) {
			files[path] = file
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	return positions, files
}

func TestTheSharedInternalFolderStaysSmall(t *testing.T) {
	positions, files := goFiles(t)
	folders := map[string]bool{}
	var shared, all int
	for path, file := range files {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		lines := positions.File(file.Pos()).LineCount()
		all += lines
		if rest, ok := strings.CutPrefix(path, "internal/"); ok {
			folder, _, _ := strings.Cut(rest, "/")
			folders[folder] = true
			shared += lines
		}
	}
	if len(folders) > 10 || 5*shared > all {
		t.Errorf("internal has %d folders and %d of %d lines, and may have ten and a fifth: move a feature to its own part",
			len(folders), shared, all)
	}
}

func TestALineDoesOneThing(t *testing.T) {
	positions, files := goFiles(t)
	for _, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			if doesWork(initOf(node)) {
				t.Errorf("%s: an if or a switch may declare, and not assign or call", positions.Position(node.Pos()))
			}
			for _, statement := range statementsOf(node) {
				if assignsSeveral(statement) {
					t.Errorf("%s: parallel assignment is for swaps and calls", positions.Position(statement.Pos()))
				}
			}
			return true
		})
	}
}

func initOf(node ast.Node) ast.Stmt {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init
	case *ast.SwitchStmt:
		return node.Init
	}
	return nil
}

func statementsOf(node ast.Node) []ast.Stmt {
	switch node := node.(type) {
	case *ast.BlockStmt:
		return node.List
	case *ast.CaseClause:
		return node.Body
	case *ast.CommClause:
		return node.Body
	}
	return nil
}

// doesWork reports whether a statement is anything but a declaration.
func doesWork(statement ast.Stmt) bool {
	if assignment, ok := statement.(*ast.AssignStmt); ok {
		return assignment.Tok != token.DEFINE
	}
	return statement != nil
}

// assignsSeveral reports whether a statement assigns several values, and is not a swap.
func assignsSeveral(statement ast.Stmt) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	return ok && len(assignment.Rhs) > 1 && !slices.Equal(sorted(assignment.Lhs), sorted(assignment.Rhs))
}

func sorted(expressions []ast.Expr) []string {
	var texts []string
	for _, expression := range expressions {
		texts = append(texts, types.ExprString(expression))
	}
	slices.Sort(texts)
	return texts
}
