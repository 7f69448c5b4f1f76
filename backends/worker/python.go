package worker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker/internal/python"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

// pythonProgram returns the worker of a Python model: on the interpreter that it names, or else in its packed
// environment, or else on the Python of PATH.
func (m *Model) pythonProgram(ctx context.Context) (_ program, err error) {
	var environment []string // nil for tutti's own
	name := m.Interpreter
	if packed := m.packedEnvironment(); packed != "" && name == "" {
		name, err = python.Unpack(ctx, absolute(packed), cacheFor(absolute(packed)))
		if err != nil {
			return program{}, fmt.Errorf("EXECUTION_ENV_PATH: %w: name an interpreter to do without it", err)
		}
		environment = append(os.Environ(),
			prependToVariable("PATH", filepath.Join(name, "bin")),
			prependToVariable("LD_LIBRARY_PATH", filepath.Join(name, "lib")))
	} else if strings.ContainsAny(name, `/\`) {
		name = absolute(name)
	}

	interpreter, err := python.Find(name)
	if err != nil {
		return program{}, missingError{err}
	}
	return program{
		language:   "Python",
		needs:      "Python 3.8 or later",
		executable: interpreter,
		command: func(name string) *exec.Cmd {
			cmd := python.Command(interpreter, name)
			cmd.Env = environment
			return cmd
		},
	}, nil
}

// prependToVariable returns NAME=VALUE for an environment variable that lists folders, with one more at its front.
func prependToVariable(name, folder string) string {
	folders := append([]string{folder}, filepath.SplitList(os.Getenv(name))...)
	return name + "=" + strings.Join(folders, string(filepath.ListSeparator))
}

// packedEnvironment returns the path in the model's EXECUTION_ENV_PATH, or "".
func (m *Model) packedEnvironment() string {
	path := m.Config.GetParameters()["EXECUTION_ENV_PATH"].GetStringValue()
	return strings.ReplaceAll(path, "$$TRITON_MODEL_DIRECTORY", m.Dir)
}

// resolveInterpreter returns m.Interpreter, with a relative path resolved against the config's folder.
func (m *Model) resolveInterpreter(ctx context.Context, site *dag.Site) (string, error) {
	if m.Interpreter == "" || filepath.IsAbs(m.Interpreter) {
		return m.Interpreter, nil
	}
	path, err := site.Path(ctx, m.Interpreter)
	isName := !strings.ContainsAny(m.Interpreter, `/\`)
	switch {
	case err != nil && isName:
		return m.Interpreter, nil
	case err != nil:
		return "", dag.KeyErrorf("interpreter", "%w", err)
	case isName:
		if _, err := python.Find(absolute(path)); err != nil { // a folder that only happens to be called python
			return m.Interpreter, nil //nolint:nilerr // PATH may have it
		}
	}
	return absolute(path), nil
}

// cacheFor returns the CacheFolder for what is unpacked from an archive. An archive from a bucket has a new path after each
// change to its model, so what is unpacked from it lies beside it, and goes when it does.
func cacheFor(archive string) func(name string) (string, error) {
	if folder := s3.CopyFolder(archive); folder != "" {
		return func(name string) (string, error) { return filepath.Join(folder, name), nil }
	}
	return CacheFolder
}
