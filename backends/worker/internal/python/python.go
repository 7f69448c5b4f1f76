// Package python holds the program of a Python worker, and finds an interpreter for it.
package python

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

//go:embed *.py
var sources embed.FS

// program is boot.py with a call that gives it the other modules. Go and Python quote ASCII alike.
var program = sync.OnceValue(func() string {
	boot := ""
	modules := ""
	files, _ := sources.ReadDir(".") // what is embedded can be read
	for _, file := range files {
		source, _ := sources.ReadFile(file.Name())
		if name := strings.TrimSuffix(file.Name(), ".py"); name == "boot" {
			boot = string(source)
		} else {
			modules += strconv.Quote(name) + ":" + strconv.QuoteToASCII(string(source)) + ","
		}
	}
	return boot + "\nboot({" + modules + "})\n"
})

// Command returns the command of a worker. The name only shows in lists of processes.
func Command(interpreter, name string) *exec.Cmd {
	cmd := exec.Command(interpreter, "-c", "import sys; exec(sys.stdin.buffer.read())", "tutti-worker", name)
	cmd.Stdin = strings.NewReader(program())
	return cmd
}

// Find returns the path of an interpreter. The name is a program on PATH, a path, the folder of an environment, or
// empty for the usual names.
func Find(name string) (string, error) {
	candidates := []string{name}
	missing := fmt.Errorf("the interpreter %q is not there, or cannot be run", name)
	if name == "" {
		candidates = []string{"python3", "python"}
		missing = errors.New("neither python3 nor python is on PATH: install Python, or name an interpreter")
	} else if info, err := os.Stat(name); err == nil && info.IsDir() && filepath.IsAbs(name) {
		candidates = nil
		missing = fmt.Errorf("%s is no Python environment, as it has no bin/python", name)
		for _, inside := range []string{"bin/python3", "bin/python", "Scripts/python.exe", "python.exe"} {
			candidates = append(candidates, filepath.Join(name, inside))
		}
	}

	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", missing
}
