package triton

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// fellBack is the note on a row that a step's fallback answered. Such an answer is not the model's own.
const fellBack dag.NoteKind = "fallback"

type fallbackConfig struct {
	destination
	ONNX     string `key:"onnx" file:"true" doc:"An .onnx file with the model's inputs and outputs, which tutti runs itself."`
	Ensemble string `key:"ensemble" doc:"An ensemble with the model's inputs and outputs."`
}

// local checks a fallback that runs in tutti as a step of its kind. It returns nil for one on a pool.
func (c *fallbackConfig) local(ctx context.Context, site *dag.Site, onnx dag.Kind) (*dag.Signature, error) {
	given := []bool{c.destination != destination{}, c.ONNX != "", c.Ensemble != ""}
	if len(slices.DeleteFunc(slices.Clone(given), func(set bool) bool { return !set })) != 1 {
		return nil, dag.KeyErrorf("fallback", "expected one of {pool: NAME}, {onnx: FILE} and {ensemble: NAME}")
	}
	if given[0] {
		return nil, nil
	}
	kind := onnx
	key := "model"
	value := c.ONNX
	if c.Ensemble != "" {
		kind = dag.EnsembleKind
		key = "ensemble"
		value = c.Ensemble
	}
	config := kind.New()
	for _, field := range document.Fields(config) {
		switch field.Key {
		case key:
			field.Value.SetString(value)
		case "precision": // a fallback has no key with which to refuse TF32
			field.Value.SetString("fp32")
		}
	}
	signature, err := config.Check(ctx, site)
	if err != nil {
		return nil, dag.KeyErrorf("fallback", "%w", err)
	}
	return &signature, nil
}
