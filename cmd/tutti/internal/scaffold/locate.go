package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// locate returns the reference by which a config names a model, and whether that is a lone ONNX file.
func locate(ctx context.Context, model string, finder *files.Finder) (ref string, isFile bool, err error) {
	if !files.IsRemote(model) {
		return locateHere(model, finder.Dir)
	}
	if err := refuseFile(model); err != nil {
		return "", false, err
	}
	if s3.IsRef(model) {
		return model, isONNX(model), s3.Check(model)
	}

	// The config names the commit, since a branch may move between the starts of two replicas.
	place, isWellFormed := hub.Split(model)
	if !strings.Contains(strings.Trim(strings.TrimPrefix(model, "hf://"), "/"), "/") {
		return "", false, fmt.Errorf("%s lacks a part: write hf://OWNER/NAME, as on the model's page", model)
	}
	if !isWellFormed || !isONNX(place.Path) {
		ref, err = finder.Hub.Pin(ctx, model)
		return ref, false, err
	}
	// A mirror may name the commit only when it is asked for a file that it has.
	if _, err := (modelconfig.Folder{Files: finder, Ref: model}).First(ctx, ""); err != nil {
		return "", false, err
	}
	repository, err := finder.Hub.Pin(ctx, strings.TrimSuffix(model, "/"+place.Path))
	return repository + "/" + place.Path, true, err
}

// locateHere is locate for a path, and a config in dir.
func locateHere(model, dir string) (ref string, isFile bool, _ error) {
	info, err := os.Stat(model)
	if err != nil {
		return "", false, refuseMissing(model, err)
	}
	isFile = !info.IsDir()
	if isFile && !isONNX(model) {
		return "", false, cmp.Or(refuseFile(model), fmt.Errorf("%s is a file, and its name does not end in .onnx: %s", model, whatModelIs))
	}

	target, err := filepath.Abs(model)
	if err != nil || dir == "" {
		return target, isFile, err
	}
	base, err := filepath.Abs(dir)
	if err != nil {
		return "", false, err
	}
	return pathFrom(base, target), isFile, nil
}

// pathFrom returns target relative to base where that is unambiguous, and otherwise as it is. Both are absolute.
func pathFrom(base, target string) string {
	relative, err := filepath.Rel(base, target)
	if err != nil {
		return target
	}
	if filepath.IsLocal(relative) {
		return "./" + filepath.ToSlash(relative)
	}
	// Out of a folder that is a link, .. leads to two places, depending on how the config is reached.
	realBase, _ := filepath.EvalSymlinks(base) // a missing folder is reported when the file is written
	if realBase != base {
		return target
	}
	return filepath.ToSlash(relative)
}
