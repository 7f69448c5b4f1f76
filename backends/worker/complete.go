package worker

import (
	"bytes"
	"context"
	"errors"
	"os"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// Completes reports whether the model's file may have an auto_complete_config. It runs nothing.
func (m *Model) Completes() bool {
	source, err := os.ReadFile(m.path())
	if err != nil {
		return false
	}
	// A class that the file imports, or derives from another, may have the method without naming it.
	mayInherit := !bytes.Contains(source, []byte("class TritonPythonModel:"))
	return mayInherit || bytes.Contains(source, []byte("auto_complete_config"))
}

// Completion is a config that auto_complete_config has completed.
type Completion struct {
	Config *pb.ModelConfig
	// Outdated reports whether a file that the model read for it has changed.
	Outdated func() bool
}

// Complete returns Config as the model's auto_complete_config leaves it. It imports the model in a process of its own,
// and does not need Inputs or Outputs.
func (m *Model) Complete(ctx context.Context, files dag.Files) (_ *Completion, err error) {
	model := *m
	model.watched = true
	model.Interpreter, err = m.resolveInterpreter(ctx, &dag.Site{Files: files})
	if err != nil {
		return nil, err
	}
	factory, err := newProcessFactory(ctx, &model)
	if err != nil {
		return nil, err
	}
	text, err := factory.runAction(ctx, actionComplete)
	if err != nil {
		return nil, err
	}
	factory.dependencies.markLoaded()

	config := &pb.ModelConfig{}
	if err := v2codec.UnmarshalJSON(text, config); err != nil {
		return nil, errors.New("auto_complete_config left a config that is not valid: " + err.Error())
	}
	return &Completion{Config: config, Outdated: factory.dependencies.changed}, nil
}
