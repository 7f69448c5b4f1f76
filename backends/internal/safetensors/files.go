package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// The names under which a model folder keeps its weights: one file, or an index of shards.
const (
	SingleFile = "model.safetensors"
	IndexFile  = "model.safetensors.index.json"
)

const maxShards = 512

// Files returns the names of the files that hold a model's weights. locate gives the local path of a file
// of the model, or fs.ErrNotExist, which Files passes on if there are no weights under either name.
func Files(locate func(name string) (string, error)) ([]string, error) {
	_, singleErr := locate(SingleFile)
	if singleErr == nil {
		return []string{SingleFile}, nil
	}
	indexPath, indexErr := locate(IndexFile)
	if indexErr == nil {
		return readIndex(indexPath)
	}

	// The error is about the usual file, unless that is merely missing and the index has a worse problem.
	if errors.Is(singleErr, fs.ErrNotExist) && !errors.Is(indexErr, fs.ErrNotExist) {
		return nil, indexErr
	}
	return nil, singleErr
}

// readIndex returns the names of the shards that an index lists.
func readIndex(path string) ([]string, error) {
	data, err := textfile.Read(path, maxHeaderBytes)
	if err != nil {
		return nil, err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	names := slices.Compact(slices.Sorted(maps.Values(index.Shards)))
	if len(names) == 0 || len(names) > maxShards {
		return nil, fmt.Errorf("%s: weight_map names %d files, expected 1 to %d", path, len(names), maxShards)
	}
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("%s: the shard %.80q is outside the model's folder", path, name)
		}
	}
	return names, nil
}
