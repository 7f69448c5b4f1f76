package onnx

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

// refs returns the model's file, and then those of its external weights.
func (c *config) refs(file *onnxir.Signature) []string {
	refs := []string{c.Model}
	folder := c.Model[:strings.LastIndexAny(c.Model, "/"+string(filepath.Separator))+1]
	for _, name := range file.ExternalData {
		refs = append(refs, folder+name)
	}
	return refs
}

// source downloads the model's files if need be, and describes them to the engine.
func (c *config) source(ctx context.Context, site *dag.Site, file *onnxir.Signature) (engine.Source, error) {
	refs := c.refs(file)
	paths, key, err := fetchFiles(ctx, site, refs)
	if err != nil {
		return engine.Source{}, err
	}
	find := findWeights
	if s3.IsRef(c.Model) {
		find = findCachedWeights
	}
	weights, err := find(paths[0], file.ExternalData, paths[1:])
	if err != nil {
		return engine.Source{}, err
	}

	local := engine.File{
		Path:               paths[0],
		Passes:             []passes.Pass{passes.GuardDivisions, passes.NameLocale},
		HasExternalWeights: len(file.ExternalData) > 0,
	}
	if weights.locations != nil {
		local.Passes = append(local.Passes, passes.Relocate(weights.folder, weights.locations))
	}
	if c.Precision == "fp16" {
		local.Passes = append(local.Passes, passes.HalveProducts)
		key += c.Precision
	}
	for _, input := range file.Inputs {
		if input.Default {
			local.Initialized = append(local.Initialized, input.Name)
		}
	}
	return engine.Source{
		Key:      key,
		File:     local,
		Verbatim: !c.Rewrite,
		Kernels:  engine.Kernels{Precision: c.resolved},
		Tuning:   engine.Tuning{TF32: c.Precision == "auto", Half: c.Precision == "fp16"},
		Failed: func(err error) error {
			return dag.EvictDamaged(site, fmt.Errorf("%s: %w", c.Model, err), refs...)
		},
	}, nil
}

// fetchFiles returns the local path of each file, and a key that changes when any of the files does.
func fetchFiles(ctx context.Context, site *dag.Site, refs []string) (paths []string, key string, _ error) {
	for _, ref := range refs {
		path, err := site.Path(ctx, ref)
		if err != nil {
			return nil, "", err
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, "", err
		}
		paths = append(paths, path)
		key += fmt.Sprintln(path, filestamp.Of(info))
	}
	return paths, key, nil
}
