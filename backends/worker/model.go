// Package worker runs models in processes of their own: those written for Triton's Python backend, TensorFlow's, and
// Deeplearning4j's.
//
// A step turns rows into calls, each one InferenceRequest. A pool queues the calls and deals them out to its workers,
// in batches, and starts a worker again when it has crashed or hangs.
package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/python"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	defaultHangTimeout  = 5 * time.Minute
	defaultStartTimeout = 30 * time.Minute
	maxInstances        = 256
	// maxTracked bounds the files of a model whose changes are noticed.
	maxTracked = 4096
)

// Model is one version of a Python model of a Triton repository. It is a dag.Config.
type Model struct {
	// Config is what initialize is given. It also sets the batching, the instances and the kind of replies.
	Config  *pb.ModelConfig
	Version string
	// Dir is the local path of the model's folder, which holds a folder for each version.
	Dir string `file:"true"`
	// Inputs and Outputs describe a row of each tensor of Config, in its order and as the model sees it. A scalar
	// stands for the shape [1]. An output must fit its port, and need not fit Config.
	Inputs, Outputs []dag.Port
	// Whole says that a row is a request's whole tensors, with their batch axis.
	Whole bool
	// Source, if not empty, is the text of the model, which then has no file and no folder.
	Source string
	Options
	// Control is nil unless the model is in a repository whose models are loaded on request.
	Control Control

	// watched asks the workers which files they read.
	watched bool

	// Set for a step of a tutti file, which has no folder for its version and whose rows do not depend on each other.
	file    string
	rowWise bool

	// Set for a framework: more for the worker's start, and what finds the worker if that is not Python's.
	args    map[string]string
	program func(context.Context) (program, error)
}

// Options are the settings of a Python model that Triton's config has no place for.
type Options struct {
	Interpreter  string        `key:"interpreter" doc:"The Python to run: a name on PATH, a path, or the folder of an environment. The default is python3, or else python."`
	HangTimeout  time.Duration `key:"hang_timeout" doc:"How long a worker may owe a response and send none, before it is killed and started again. The default is 5m."`
	StartTimeout time.Duration `key:"start_timeout" doc:"How long a worker may take to import and initialize the model. The default is 30m."`
}

func (m *Model) path() string {
	return cmp.Or(m.file, filepath.Join(m.Dir, m.Version, cmp.Or(m.Config.GetDefaultModelFilename(), "model.py")))
}

func (m *Model) decoupled() bool { return m.Config.GetModelTransactionPolicy().GetDecoupled() }

// Check implements dag.Config. It runs no Python.
func (m *Model) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	if m.Source != "" {
		return m.signature(ctx, site)
	}
	if _, err := site.Path(ctx, absolute(m.path())); err != nil {
		return dag.Signature{}, err
	}
	track(ctx, site, m.Dir, func(folder string) bool {
		_, err := strconv.Atoi(filepath.Base(folder))
		return err != nil || filepath.Dir(folder) != absolute(m.Dir) || filepath.Base(folder) == m.Version
	})
	return m.signature(ctx, site)
}

func (m *Model) signature(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	model := *m
	interpreter, err := m.interpreter(ctx, site)
	model.Interpreter = interpreter
	if err != nil {
		return dag.Signature{}, err
	}
	model.notePython(ctx)
	model.watched = true
	if count := len(instances(m.Config)); count > maxInstances {
		return dag.Signature{}, fmt.Errorf("the model has more instances than the limit of %d, and each is a process", maxInstances)
	}
	controls, err := newControls(m)
	if err != nil {
		return dag.Signature{}, fmt.Errorf("sequence_batching: %w", err)
	}
	signature := dag.Signature{
		Inputs: m.Inputs, Outputs: m.Outputs, Traits: dag.Traits{Impure: true, AnyParameters: true, CallsAny: true, Streams: m.decoupled(), Decoupled: m.decoupled()},
		Caching: dag.Caching{Recheck: dag.DefaultRecheck},
		Open:    func(ctx context.Context) (dag.Step, error) { return open(ctx, site, &model, controls) },
	}
	if controls != nil || m.Config.GetMaxBatchSize() > 0 && !m.rowWise {
		signature.Flow = dag.AcrossRows
	}
	return signature, nil
}

// interpreter makes a relative path start from the config's folder.
func (m *Model) interpreter(ctx context.Context, site *dag.Site) (string, error) {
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

// track tells the site of the files that a model may read, so that a reload and the cache notice when one changes.
func track(ctx context.Context, site *dag.Site, dir string, enter func(folder string) bool) {
	dir = absolute(dir)
	count := 0
	// With the separator, a folder that is a link is followed.
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		path = filepath.Clean(path)
		switch {
		case err != nil || path == dir: // the model will say so, if it needs what cannot be read
		case entry.IsDir() && (entry.Name() == "__pycache__" || entry.Name()[0] == '.' || isEnvironment(path) || !enter(path)):
			return fs.SkipDir
		case !entry.IsDir() && entry.Name()[0] != '.':
			_, _ = site.Path(ctx, path)
			count++
			if count == maxTracked {
				return fs.SkipAll
			}
		}
		return nil //nolint:nilerr // as above
	})
}

func isEnvironment(folder string) bool {
	_, err := python.Find(folder)
	return err == nil
}

func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// Completes reports whether the model's file may have an auto_complete_config. It runs nothing.
func (m *Model) Completes() bool {
	source, err := os.ReadFile(m.path())
	// A class that the file imports, or derives from another, may have it without naming it.
	return err == nil && (bytes.Contains(source, []byte("auto_complete_config")) || !bytes.Contains(source, []byte("class TritonPythonModel:")))
}

// Completion is a config that auto_complete_config has completed.
type Completion struct {
	Config *pb.ModelConfig
	// Outdated reports whether a file that the model read for it has changed.
	Outdated func() bool
}

// Complete returns Config as the model's auto_complete_config leaves it. It imports the model in a worker of its own.
// It needs no ports.
func (m *Model) Complete(ctx context.Context, files dag.Files) (_ *Completion, err error) {
	model := *m
	model.watched = true
	model.Interpreter, err = m.interpreter(ctx, &dag.Site{Files: files})
	if err != nil {
		return nil, err
	}
	l, err := newLauncher(ctx, &model)
	if err != nil {
		return nil, err
	}
	text, err := l.once(ctx, "complete")
	if err != nil {
		return nil, err
	}
	l.dependencies.settle()
	config := &pb.ModelConfig{}
	if err := v2codec.UnmarshalJSON(text, config); err != nil {
		return nil, errors.New("auto_complete_config left a config that is not valid: " + err.Error())
	}
	return &Completion{Config: config, Outdated: l.dependencies.changed}, nil
}
