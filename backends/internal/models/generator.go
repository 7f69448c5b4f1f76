package models

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A Generator is a model that writes an answer a token at a time.
type Generator struct {
	*nn.Seq2Seq
	// Keys sorts the keys of the model's config.json, apart from those for generation.
	// The caller, which knows those, checks the file against both.
	Keys modelconfig.Keys
}

// ReadGenerator returns the model that the config.json at path describes, and refuses one that is not implemented.
func ReadGenerator(path string) (*Generator, error) {
	file, err := readConfigFile(path)
	if err != nil {
		return nil, err
	}
	read, known := generators[file.ModelType]
	if !known {
		cause := modelconfig.Unimplementedf("the architecture %.80q (model_type %.40q) is not implemented: tutti generates text with %s",
			file.Class(), file.ModelType, listNames(generators))
		return nil, fmt.Errorf("%w. Serve other models on Triton, and call them from a step of kind triton", cause)
	}
	return read(file)
}
