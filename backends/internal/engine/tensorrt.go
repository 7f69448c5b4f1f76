package engine

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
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

func (t TensorRT) check(inputs []batch.Tensor) error {
	var names []string
	for _, in := range inputs {
		for _, axis := range in.Axes {
			if axis.Size == tensor.Variable && axis.Name != "" && !slices.Contains(names, axis.Name) {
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

// tensorRTKeys are all that a step tells TensorRT. They are zero for any other device.
type tensorRTKeys struct {
	TensorRT
	inputs             []batch.Tensor // those that the model is given
	maxRows, maxTokens int
}

// A profile is the shapes that an engine takes and the one that it is tuned for, each spelled "a:1x8,b:1".
// Without one, ONNX Runtime builds an engine at the first call, and again at each shape outside those so far.
type profile struct {
	least, usual, most string
	rows               int // the most in a batch, or 0 if no axis counts them
}

func isBatchAxis(at int, axis batch.Axis) bool {
	return at == 0 && axis.Size == tensor.Variable && strings.Contains(strings.ToLower(axis.Name), "batch")
}

// rowLimit returns how many of the longest rows of tokens fit a batch. An engine takes the memory for its most rows at
// their greatest length, so a profile with more rows would go far past the token budget.
func (k tensorRTKeys) rowLimit() int {
	rows := k.maxRows
	for _, in := range k.inputs {
		if len(in.Axes) != 2 || !in.DType.IsInteger() || !isBatchAxis(0, in.Axes[0]) {
			continue
		}
		tokens := in.Axes[1]
		longest := max(1, tokens.Size, cmp.Or(k.MaxAxis(tokens.Name), tokens.Max))
		rows = min(rows, max(1, k.maxTokens/longest))
	}
	return rows
}

// profile returns none unless every variable axis has a bound, in the step's inputs and in those that Go adds.
func (k tensorRTKeys) profile(added []batch.Tensor) profile {
	const usualRows, usualSize = 32, 128
	if k.inputs == nil {
		return profile{}
	}
	var lists [3][]string
	rows := 0
	for _, in := range slices.Concat(k.inputs, added) {
		var shapes [3][]string
		varies := false
		for i, axis := range in.Axes {
			sizes := [3]int{axis.Size, axis.Size, axis.Size}
			if axis.Size == tensor.Variable {
				most := cmp.Or(k.MaxAxis(axis.Name), axis.Max)
				usual := usualSize
				if isBatchAxis(i, axis) {
					rows = cmp.Or(most, k.rowLimit())
					most = rows
					usual = usualRows
				}
				sizes = [3]int{1, min(usual, most), most}
				varies = true
			}
			if sizes[2] == 0 {
				return profile{}
			}
			for j, size := range sizes {
				shapes[j] = append(shapes[j], strconv.Itoa(size))
			}
		}
		if in.AnyRank || varies && strings.ContainsAny(in.Name, ":,") {
			return profile{}
		}
		for j := 0; varies && j < len(lists); j++ {
			lists[j] = append(lists[j], in.Name+":"+strings.Join(shapes[j], "x"))
		}
	}
	return profile{strings.Join(lists[0], ","), strings.Join(lists[1], ","), strings.Join(lists[2], ","), rows}
}

func (spec *modelSpec) tensorRTOptions() map[string]string {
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
	folder, err := spec.engineFolder(options)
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
func (spec *modelSpec) engineFolder(options map[string]string) (string, error) {
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, ort.GetVersion(), spec.Key, options, sha256.Sum256(spec.data))
	if spec.data == nil {
		file, err := os.Open(spec.Path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(digest, file)
		if err := errors.Join(err, file.Close()); err != nil {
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
