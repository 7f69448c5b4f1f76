package worker

import (
	"context"

	"github.com/tutti-gateway/tutti/internal/step/needs"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// declarePython tells tutti doctor of the model's interpreter. Trying that runs none of the model's code, which may
// download weights.
func (m *Model) declarePython(ctx context.Context) {
	bare := *m
	bare.Source = "class TritonPythonModel: pass"
	needs.Note(ctx, needs.Program{
		Name:  "Python",
		Which: m.Interpreter + "\x00" + m.packedEnvironment(),
		Try:   bare.checkProgram,
	})
}

// declareProgram tells tutti doctor of the framework.
func (f *framework) declareProgram(ctx context.Context) {
	needs.Note(ctx, needs.Program{
		Name:  f.name,
		Which: f.which,
		Try: func(ctx context.Context) (string, error) {
			path, err := f.model.checkProgram(ctx)
			return path, f.addInstallHint(err)
		},
	})
}

// checkProgram returns the executable of the model's worker, if that works. A Python worker imports the model's Source,
// and loads nothing. A JVM's worker is tested by being found, which compiles it against the jars.
func (m *Model) checkProgram(ctx context.Context) (string, error) {
	bare := *m
	bare.Config = &pb.ModelConfig{Name: m.Config.GetName(), Parameters: m.Config.GetParameters()}
	factory, err := newProcessFactory(ctx, &bare)
	if err != nil {
		return "", err
	}
	if m.program == nil {
		if _, err := factory.runAction(ctx, actionComplete); err != nil {
			return "", err
		}
	}
	return factory.executable, nil
}
