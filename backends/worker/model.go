// Package worker runs models that are written for Triton's Python backend, in processes of their own.
package worker

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Model is one version of a Python model of a Triton repository. It is a dag.Config.
type Model struct {
	// Config is what initialize is given. It also sets the batching, the instances and the kind of replies.
	Config  *pb.ModelConfig
	Version string
	// Dir is the local path of the model's folder, which holds a folder for each version.
	Dir string
	// Inputs and Outputs describe a row of each tensor of Config, in its order.
	Inputs, Outputs []dag.Port
	Options
}

// Options are the settings of a Python model that Triton's config has no place for.
type Options struct {
	Interpreter string `key:"interpreter" doc:"The Python program."`
}

// Check implements dag.Config.
func (m *Model) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs: m.Inputs, Outputs: m.Outputs, Flow: dag.AcrossRows, Impure: true,
		Open: func(context.Context) (dag.Step, error) { return nil, errors.ErrUnsupported },
	}, nil
}

// Completes reports whether the model's file may have an auto_complete_config. It runs nothing.
func (m *Model) Completes() bool { return false }

// Complete returns Config as the model's auto_complete_config leaves it.
func (m *Model) Complete(context.Context) (*pb.ModelConfig, error) { return m.Config, nil }

// Kind is the step kind python.
var Kind = dag.Kind{Name: "python", Doc: "Runs a Python model.", New: func() dag.Config { return &Model{} }}
