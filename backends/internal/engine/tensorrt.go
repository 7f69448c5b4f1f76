package engine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
)

// TensorRT has the keys that only device tensorrt reads.
type TensorRT struct {
	Half    bool         `key:"tensorrt_fp16" doc:"Lets TensorRT compute in fp16, which is less exact. A model whose weights are fp16 needs it."`
	MaxAxes dag.Map[int] `key:"tensorrt_max_axes" doc:"The largest size of each variable axis of the inputs, by the axis's name, as {sequence_length: 256}. TensorRT then builds one engine, at load."`
}

// MaxAxis returns the bound that the keys give an axis, or 0.
func (t TensorRT) MaxAxis(name string) int {
	for _, axis := range t.MaxAxes {
		if axis.Key == name {
			return axis.Value
		}
	}
	return 0
}

// checkMaxAxes refuses a bound that is not positive, or that is on no variable axis of the inputs.
func (t TensorRT) checkMaxAxes(inputs []batch.Tensor) error {
	var names []string
	for _, input := range inputs {
		for _, axis := range input.Axes {
			if isVariable(axis) && axis.Name != "" && !slices.Contains(names, axis.Name) {
				names = append(names, axis.Name)
			}
		}
	}
	for _, axis := range t.MaxAxes {
		if !slices.Contains(names, axis.Key) {
			return dag.KeyErrorf("tensorrt_max_axes", "no input has a variable axis %q: the model has %q", axis.Key, names)
		}
		if axis.Value < 1 {
			return dag.KeyErrorf("tensorrt_max_axes", "%q is %d, expected at least 1", axis.Key, axis.Value)
		}
	}
	return nil
}

func (spec *modelSpec) tensorRTOptions(file modelFile) map[string]string {
	options := map[string]string{"device_id": strconv.Itoa(spec.card.ID)}
	if spec.card.MaxBytes > 0 {
		options["trt_max_workspace_size"] = strconv.Itoa(spec.card.MaxBytes)
	}
	if spec.tensorRT.Half || spec.Half {
		options["trt_fp16_enable"] = "1"
	}
	if p := spec.profile; p.most != "" {
		options["trt_profile_min_shapes"] = p.least
		options["trt_profile_opt_shapes"] = p.usual
		options["trt_profile_max_shapes"] = p.most
	}
	folder, err := spec.engineFolder(file, options)
	if err != nil {
		slog.Warn("TensorRT's engines cannot be kept, so each start builds them anew", "cause", err)
		return options
	}
	options["trt_engine_cache_enable"] = "1"
	options["trt_engine_cache_path"] = folder
	return options
}

// engineFolder makes a folder for one model with one set of options. ONNX Runtime knows an engine by the names in its
// graph and not by its weights, so in a shared folder a retrained model would answer with the engine of the old one.
func (spec *modelSpec) engineFolder(file modelFile, options map[string]string) (string, error) {
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, ort.GetVersion(), spec.Key, options, sha256.Sum256(file.data))
	if file.data == nil {
		opened, err := os.Open(file.path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(digest, opened)
		if err := errors.Join(err, opened.Close()); err != nil {
			return "", err
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "tutti", "tensorrt", fmt.Sprintf("%.16x", digest.Sum(nil)))
	return folder, os.MkdirAll(folder, 0o750)
}
