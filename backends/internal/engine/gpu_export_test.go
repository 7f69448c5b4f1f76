package engine

import (
	"testing"

	ort "github.com/yalue/onnxruntime_go"
)

// StandIn has the CPU run what is meant for a GPU, until the test ends. see gets the options of each session that
// asks for one, and may fail it.
func StandIn(t *testing.T, rt *Runtime, see func(cuda, tensorRT map[string]string) error) {
	t.Helper()
	found, err := rt.library(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { addProviders, loaded.GPU = providers.addTo, found.GPU })
	loaded.GPU = true
	addProviders = func(p providers, _ *ort.SessionOptions) error {
		if p.cuda == nil {
			return nil
		}
		return see(p.cuda, p.tensorRT)
	}
}

// NewGPUMemory returns the function through which a model on a GPU makes its calls.
func NewGPUMemory() func(run func() error) error { return new(onGPU).share }
