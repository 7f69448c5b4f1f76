package worker

import (
	"context"

	"github.com/tutti-gateway/tutti/internal/step/needs"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// notePython tells doctor of the model's interpreter. It runs none of the model's code, which may download weights.
func (m *Model) notePython(ctx context.Context) {
	bare := *m
	bare.Source = "class TritonPythonModel: pass"
	needs.Note(ctx, needs.Program{Name: "Python", Which: m.Interpreter + "\x00" + m.packedEnvironment(), Try: bare.try})
}

// note tells doctor of the framework.
func (f *framework) note(ctx context.Context) {
	needs.Note(ctx, needs.Program{Name: f.name, Which: f.which, Try: func(ctx context.Context) (string, error) {
		path, err := f.model.try(ctx)
		return path, f.advise(err)
	}})
}

// try has a Python worker import the model's Source, and load nothing. Finding a JVM's worker compiles it against the jars.
func (m *Model) try(ctx context.Context) (string, error) {
	bare := *m
	bare.Config = &pb.ModelConfig{Name: m.Config.GetName(), Parameters: m.Config.GetParameters()}
	l, err := newLauncher(ctx, &bare)
	if err != nil {
		return "", err
	}
	if m.program == nil {
		if _, err := l.once(ctx, "complete"); err != nil {
			return "", err
		}
	}
	return l.executable, nil
}
