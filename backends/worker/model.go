package worker

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	defaultHangTimeout  = 5 * time.Minute
	defaultStartTimeout = 30 * time.Minute
	maxInstances        = 256
)

// Model is one version of a Python model of a Triton repository. It is a dag.Config.
// The names and the order of its exported fields are part of cache keys.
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

	// Set for a framework: more arguments for the worker's start, and a function that finds the worker's program,
	// which is nil for Python.
	args    map[string]string
	program func(context.Context) (program, error)
}

// Options are the settings of a Python model that Triton's config has no place for.
type Options struct {
	Interpreter  string        `key:"interpreter" doc:"The Python to run: a name on PATH, a path, or the folder of an environment. The default is python3, or else python."`
	HangTimeout  time.Duration `key:"hang_timeout" doc:"How long a worker may owe a response and send none, before it is killed and started again. The default is 5m."`
	StartTimeout time.Duration `key:"start_timeout" doc:"How long a worker may take to import and initialize the model. The default is 30m."`
}

// path returns the model's file.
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
	trackFolder(ctx, site, m.Dir, func(folder string) bool { return !m.isOtherVersion(folder) })
	return m.signature(ctx, site)
}

// isOtherVersion reports whether a folder holds another version of the model.
func (m *Model) isOtherVersion(folder string) bool {
	name := filepath.Base(folder)
	_, err := strconv.Atoi(name)
	return err == nil && name != m.Version && filepath.Dir(folder) == absolute(m.Dir)
}

func (m *Model) signature(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	interpreter, err := m.resolveInterpreter(ctx, site)
	if err != nil {
		return dag.Signature{}, err
	}
	model := *m
	model.Interpreter = interpreter
	model.declarePython(ctx)
	model.watched = true

	if len(instancesOf(m.Config)) > maxInstances {
		return dag.Signature{}, fmt.Errorf("the model has more instances than the limit of %d, and each is a process", maxInstances)
	}
	controls, err := newControls(m)
	if err != nil {
		return dag.Signature{}, fmt.Errorf("sequence_batching: %w", err)
	}

	signature := dag.Signature{
		Inputs:  m.Inputs,
		Outputs: m.Outputs,
		Traits: dag.Traits{
			Impure:        true,
			AnyParameters: true,
			CallsAny:      true,
			Streams:       m.decoupled(),
			Decoupled:     m.decoupled(),
		},
		Caching:   dag.Caching{Recheck: dag.DefaultRecheck},
		Footprint: guessFootprint(len(instancesOf(m.Config)), pythonBytes),
		Open:      func(ctx context.Context) (dag.Step, error) { return openStep(ctx, site, &model, controls) },
	}
	mayMixRows := m.Config.GetMaxBatchSize() > 0 && !m.rowWise
	if controls != nil || mayMixRows {
		signature.Flow = dag.AcrossRows
	}
	return signature, nil
}
