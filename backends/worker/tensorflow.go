package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker/internal/tensorflow"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

// TensorFlowKind is the step kind tensorflow.
var TensorFlowKind = dag.Kind{
	Name: "tensorflow",
	Doc: "Runs a SavedModel, a frozen graph or a Keras file on TensorFlow, in worker processes. Its inputs and outputs are the " +
		"model's. [TensorFlow, Keras and Deeplearning4j](frameworks.md) says what to install.",
	New: func() dag.Config { return &tensorFlowConfig{frameworkKeys: frameworkDefaults} },
}

const savedModelFile = "saved_model.pb"

type tensorFlowConfig struct {
	Model      string   `key:"model,required" file:"true" doc:"The folder of a SavedModel, a frozen graph's .pb file, or a .keras or .h5 file."`
	Signature  string   `key:"signature" doc:"Which of a SavedModel's signatures to run. The default is serving_default, or the only one."`
	InputNames []string `key:"input_names" doc:"Nodes of a graph to feed, as OPERATION or OPERATION:INDEX. Any placeholder that the outputs still need is an input too."`
	frameworkKeys
	Options
}

func (c *tensorFlowConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	return checkFramework(ctx, site, c)
}

// Inspect returns the model's tensors and the other shapes of its inputs, for a config reader that wires the step itself.
func (c *tensorFlowConfig) Inspect(ctx context.Context, site *dag.Site) (batch.Model, [][]int, error) {
	return inspect(ctx, site, c)
}

func (c *tensorFlowConfig) framework(ctx context.Context, site *dag.Site) (*framework, error) {
	file, err := c.findFile(ctx, site)
	if err != nil {
		return nil, dag.KeyErrorf("model", "%w", err)
	}
	names, _ := json.Marshal([][]string{c.InputNames, c.OutputNames}) // strings cannot fail
	m := &Model{
		Source:  tensorflow.Source,
		Options: c.Options,
		file:    file,
		args:    map[string]string{"file": file, "signature": c.Signature, "names": string(names)},
	}
	m.Interpreter, err = m.resolveInterpreter(ctx, site)
	if err != nil {
		return nil, err
	}

	f := &framework{
		frameworkKeys: c.frameworkKeys,
		model:         m,
		name:          "TensorFlow",
		which:         m.Interpreter,
		install: func() string {
			return "this step needs TensorFlow, which `python3 -m pip install tensorflow-cpu` installs"
		},
	}
	if filepath.Base(file) == savedModelFile {
		f.description, err = c.readSignature(file)
		if err != nil {
			return nil, err
		}
	} else if c.Signature != "" {
		return nil, dag.KeyErrorf("signature", "only a SavedModel has signatures")
	}
	return f, nil
}

// findFile returns the model's file, which for a SavedModel is its saved_model.pb.
func (c *tensorFlowConfig) findFile(ctx context.Context, site *dag.Site) (string, error) {
	ref := c.Model
	if s3.IsRef(ref) { // a SavedModel needs its whole folder
		ref = strings.TrimSuffix(ref, "/"+savedModelFile)
	}
	path, err := site.Path(ctx, ref)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path, err = site.Path(ctx, filepath.Join(absolute(path), savedModelFile))
		if err != nil {
			return "", errors.New(c.Model + " has no saved_model.pb: where a model has a folder for each version, name one of those")
		}
	}
	path = absolute(path)
	if filepath.Base(path) == savedModelFile {
		if err := c.checkVariables(ctx, site, filepath.Dir(path)); err != nil {
			return "", err
		}
		for _, part := range []string{"variables", "assets"} {
			trackFolder(ctx, site, filepath.Join(filepath.Dir(path), part), everyFolder)
		}
	}
	return path, nil
}

// checkVariables refuses a SavedModel that has an index of variables and not their values.
// The hub gives single files, so from there only the index comes, and only to tell whether the model has variables.
func (c *tensorFlowConfig) checkVariables(ctx context.Context, site *dag.Site, folder string) error {
	if repository, ok := strings.CutSuffix(c.Model, savedModelFile); ok && hub.IsRef(c.Model) {
		_, _ = site.Path(ctx, repository+"variables/variables.index") // a frozen model has none
	}
	entries, _ := os.ReadDir(filepath.Join(folder, "variables"))
	if len(entries) == 1 && entries[0].Name() == "variables.index" {
		return fmt.Errorf("%s lacks its weights, variables/variables.data-*: download the whole folder, and give its path", c.Model)
	}
	return nil
}

// readSignature describes a SavedModel without TensorFlow. It returns nil if the step names nodes of the graph.
func (c *tensorFlowConfig) readSignature(file string) (*description, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, dag.KeyErrorf("model", "%w", err)
	}
	signatures, err := tensorflow.Signatures(data)
	if err != nil {
		return nil, dag.KeyErrorf("model", "%s: %w", c.Model, err)
	}

	signature, err := signatures.Choose(c.Signature)
	if err != nil {
		namesNodes := len(c.InputNames)+len(c.OutputNames) > 0
		needsNoSignature := namesNodes || len(signatures) == 0
		if c.Signature == "" && needsNoSignature {
			return nil, nil
		}
		return nil, dag.KeyErrorf("signature", "%w", err)
	}

	d := &description{Inputs: specsOfSignature(signature.Inputs), Outputs: specsOfSignature(signature.Outputs)}
	outputs := namesOf(d.Outputs)
	otherInputs := len(c.InputNames) > 0 && !slices.Equal(slices.Sorted(slices.Values(c.InputNames)), namesOf(d.Inputs))
	otherOutputs := slices.ContainsFunc(c.OutputNames, func(name string) bool { return !slices.Contains(outputs, name) })
	if otherInputs || otherOutputs {
		return nil, nil
	}
	return d, nil
}

func specsOfSignature(tensors []tensorflow.Tensor) (all []tensorSpec) {
	for _, t := range tensors {
		all = append(all, tensorSpec{Name: t.Name, DType: t.DType, Shape: t.Shape})
	}
	return all
}
