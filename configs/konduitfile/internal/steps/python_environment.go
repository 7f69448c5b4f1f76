package steps

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
)

// pythonEnvironment chooses a script's interpreter. Konduit itself only borrows that interpreter's packages.
type pythonEnvironment struct {
	Kind       string `key:"pythonConfigType" enum:"JAVACPP,PYTHON,CONDA,VENV,CUSTOM" doc:"What pythonPath is. JAVACPP is python3 on PATH."`
	Path       string `key:"pythonPath" doc:"An interpreter, the folder of a venv, or that of conda. For PYTHON and CONDA, 1 is the one on PATH."`
	Name       string `key:"environmentName" doc:"For CONDA, the environment. The default is base."`
	Libraries  string `key:"pythonLibrariesPath" doc:"More folders of modules, written as in PYTHONPATH."`
	AppendType string `key:"appendType" enum:"BEFORE,AFTER,NONE" doc:"With BEFORE, the default, the interpreter's own modules are found before those. Otherwise after."`
}

// interpreter returns the value for the key interpreter of the kind python. An empty one stands for the Python on PATH.
func (e *pythonEnvironment) interpreter() (string, error) {
	path := e.Path
	firstInstallation := path == "1" && e.Kind != "VENV"
	if e.Kind == "JAVACPP" || firstInstallation {
		path = ""
	}
	if _, err := strconv.Atoi(path); err == nil {
		return "", dag.KeyErrorf("pythonPath",
			"%s is a number in Konduit's own list of installations: put the path of that one in its place", path)
	}

	if e.Kind == "CONDA" {
		return condaEnvironment(path, cmp.Or(e.Name, "base"))
	}
	if needsPath := e.Kind == "VENV" || e.Kind == "CUSTOM"; needsPath && path == "" {
		return "", dag.KeyErrorf("pythonPath", "%s needs the path of an environment or an interpreter", e.Kind)
	}
	return path, nil
}

// condaEnvironment returns the folder of an environment. root is conda's folder or program, or empty for the conda in use.
func condaEnvironment(root, name string) (string, error) {
	if program, err := exec.LookPath(cmp.Or(root, os.Getenv("CONDA_EXE"), "conda")); err == nil {
		if target, err := filepath.EvalSymlinks(program); err == nil {
			root = filepath.Dir(filepath.Dir(target))
		}
	} else if root == "" {
		return "", dag.KeyErrorf("pythonPath", "%w", dag.Errorf(dag.Unavailable, "conda is not on PATH: give its folder"))
	}
	if name == "base" {
		return root, nil
	}

	home, _ := os.UserHomeDir() // without one, nothing is found there
	for _, folder := range []string{filepath.Join(root, "envs", name), filepath.Join(home, ".conda", "envs", name)} {
		if _, err := os.Stat(folder); err == nil {
			return folder, nil
		}
	}
	return "", dag.KeyErrorf("environmentName", "%w", dag.Errorf(dag.Unavailable, "the conda in %s has no environment %q", root, name))
}

// libraries returns the folders to search before and after the interpreter's own. As in Python, a folder may be missing.
func (e *pythonEnvironment) libraries(ctx context.Context, site *dag.Site) (before, after []string) {
	folders := []string{}
	for _, folder := range filepath.SplitList(e.Libraries) {
		if path, err := site.Path(ctx, folder); err == nil {
			folders = append(folders, path)
		}
	}
	if cmp.Or(e.AppendType, "BEFORE") == "BEFORE" {
		return []string{}, folders
	}
	return folders, []string{}
}
