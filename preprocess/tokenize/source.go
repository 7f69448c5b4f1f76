// Package tokenize has the kinds that turn text into token ids and back. Package tokenizer does the work.
//
// Start with tokenize.go. The kinds tokenize and windows share their keys and their ports, which are in encoder.go.
package tokenize

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/tokenizerfile"
)

// source has the config key that all three kinds share.
type source struct {
	Tokenizer string `key:"tokenizer,required" file:"true" doc:"A tokenizer.json, a vocab.txt, DeBERTa's spm.model, or a model's folder or hf://OWNER/NAME that has one of them."`
}

func (s source) load(ctx context.Context, site *dag.Site) (tokenizerfile.Loaded, error) {
	loaded, err := tokenizerfile.Load(ctx, site, s.Tokenizer)
	if err != nil {
		return loaded, dag.KeyErrorf("tokenizer", "%w", err)
	}
	return loaded, nil
}
