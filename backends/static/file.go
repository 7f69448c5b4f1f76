package static

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A weightsFile is the model.safetensors of a folder. Neither library writes a table in shards.
type weightsFile struct{ folder modelconfig.Folder }

// A lookup finds a file's tensors by name.
type lookup func(name string) (safetensors.Tensor, bool)

func (f weightsFile) ref() string { return f.folder.Join(safetensors.SingleFile) }

// list is the file's dag.WeightList.
func (f weightsFile) list(context.Context) ([]string, error) { return []string{f.ref()}, nil }

// peek has read look at the names and shapes of the file's tensors. It downloads only the header.
func peek[T any](ctx context.Context, f weightsFile, read func(lookup) (T, error)) (result T, _ error) {
	content, closer, err := f.folder.Files.Peek(ctx, f.ref())
	if errors.Is(err, fs.ErrNotExist) {
		return result, fmt.Errorf("found no %s: load the model in its library, and save it again", safetensors.SingleFile)
	}
	if err != nil {
		return result, err
	}
	tensors, err := safetensors.Describe(content)
	if err := errors.Join(err, closer.Close()); err != nil {
		return result, f.explain(fmt.Errorf("%s is %w", safetensors.SingleFile, err))
	}
	return read(func(name string) (safetensors.Tensor, bool) {
		t, ok := tensors[name]
		return t, ok
	})
}

// load has read take the values of the file's tensors. It downloads the file if need be.
func load[T any](ctx context.Context, f weightsFile, read func(lookup) (T, error)) (result T, _ error) {
	path, err := f.folder.Files.Path(ctx, f.ref())
	if err != nil {
		return result, err
	}
	weights, err := safetensors.Open(path)
	if err != nil {
		return result, f.explain(err)
	}
	result, err = read(weights.Lookup)
	if err := errors.Join(err, weights.Close()); err != nil {
		return result, f.explain(fmt.Errorf("%s: %w", f.folder.Ref, err))
	}
	return result, nil
}

// explain discards a damaged download, and says so.
func (f weightsFile) explain(err error) error {
	if errors.Is(err, safetensors.ErrDamaged) {
		return dag.EvictDamaged(f.folder.Files, err, f.ref())
	}
	return err
}

// checkPerToken refuses a tensor that is not a list with a number for each token.
func checkPerToken(t safetensors.Tensor, tokens int) error {
	if len(t.Shape) != 1 || t.Shape[0] < tokens {
		return fmt.Errorf("tensor %q has shape %v, and the tokenizer has %d tokens: expected a number for each", t.Name, t.Shape, tokens)
	}
	_, err := t.CountNumbers()
	return err
}
