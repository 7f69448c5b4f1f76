package nn

import (
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/tensor"
)

// InForm returns the model in fp32, in the form of that name.
func (e *Encoder) InForm(weights *checkpoint.Weights, name string) engine.Form {
	return e.inForm(weights, variant{form: form(name)})
}

func (e *Encoder) Probes(options engine.Options) []map[string]tensor.Tensor { return e.probes(options) }
