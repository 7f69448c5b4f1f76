package onnx

import (
	"fmt"
	"path/filepath"
	"slices"
)

// externalWeights says where a model's files of weights really are, if they are behind links. Of a model in memory, ONNX
// Runtime reads only files whose real paths lie in the one folder that it is given. The zero value stands for no links.
type externalWeights struct {
	folder    string
	locations map[string]string // within folder, by the names that the model has for them
}

// findWeights follows the links to a model's files of weights, which have the given names and paths.
func findWeights(model string, names, paths []string) (externalWeights, error) {
	if len(names) == 0 {
		return externalWeights{}, nil
	}
	folder, err := realPath(filepath.Dir(model))
	if err != nil {
		return externalWeights{}, err
	}
	target, err := realPath(model)
	if err != nil {
		return externalWeights{}, err
	}
	allowed := append(hubStores(folder), folder, filepath.Dir(target))

	targets := make([]string, len(names))
	linked := false
	for i, name := range names {
		targets[i], err = realPath(paths[i])
		if err != nil {
			return externalWeights{}, err
		}
		// A model from elsewhere could otherwise take any file of this machine for its weights, and give it to callers.
		if !slices.ContainsFunc(allowed, func(root string) bool { return liesIn(targets[i], root) }) {
			return externalWeights{}, fmt.Errorf("the weights %q are a link to %s, which is outside the model's folder: "+
				"put the file itself beside the model", name, targets[i])
		}
		linked = linked || targets[i] != filepath.Join(folder, name)
	}
	if !linked {
		return externalWeights{}, nil
	}
	return relativeToOneFolder(names, targets)
}

// findCachedWeights is findWeights for a model from a bucket. Each of its files has a folder of its own in the cache, and
// none is a link.
func findCachedWeights(_ string, names, paths []string) (_ externalWeights, err error) {
	if len(names) == 0 {
		return externalWeights{}, nil
	}
	targets := make([]string, len(paths))
	for i, path := range paths {
		targets[i], err = realPath(path)
		if err != nil {
			return externalWeights{}, err
		}
	}
	return relativeToOneFolder(names, targets)
}

func relativeToOneFolder(names, targets []string) (externalWeights, error) {
	w := externalWeights{folder: filepath.Dir(targets[0]), locations: map[string]string{}}
	for _, target := range targets {
		for !liesIn(target, w.folder) && w.folder != filepath.Dir(w.folder) {
			w.folder = filepath.Dir(w.folder)
		}
	}
	for i, name := range names {
		location, err := filepath.Rel(w.folder, targets[i])
		if err != nil {
			return externalWeights{}, err
		}
		w.locations[name] = filepath.ToSlash(location)
	}
	return w, nil
}

// hubStores returns the folders that hold the files of a snapshot in the hub's cache: that of its repository, and the one
// that all repositories share.
func hubStores(folder string) (stores []string) {
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if filepath.Base(folder) == "snapshots" {
			stores = append(stores, filepath.Join(folder, "..", "blobs"), filepath.Join(folder, "..", "..", "blobs"))
		}
	}
	return stores
}

func realPath(path string) (string, error) {
	whole, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(whole)
}

func liesIn(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}
