package worker

import (
	"archive/zip"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/java"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
)

// JVMKind is the step kind jvm.
var JVMKind = dag.Kind{
	Name: "jvm",
	Doc: "Runs a Deeplearning4j network or a SameDiff graph on those libraries, in worker processes. Its inputs and outputs " +
		"are the model's, and those of a `MultiLayerNetwork` are called `input` and `output`. " +
		"[TensorFlow, Keras and Deeplearning4j](frameworks.md) says what to install.",
	New: func() dag.Config { return &jvmConfig{frameworkKeys: frameworkDefaults} },
}

const classpathVariable = "TUTTI_CLASSPATH"

type jvmConfig struct {
	Model     string `key:"model,required" file:"true" doc:"The .zip of a MultiLayerNetwork or a ComputationGraph, or the .fb of a SameDiff."`
	Normalize *bool  `key:"normalize" doc:"true applies the normalizer in the .zip to the inputs, and undoes it on the outputs if it was fitted to the labels too. false says that they are normalized already. A .zip that has a normalizer needs one or the other."`
	Loader    string `key:"loader" doc:"The name of a class, a Function<String, Object>, that makes the model from the path of its file."`
	frameworkKeys
	Classpath    []string      `key:"classpath" doc:"Jars, and folders of jars or of classes. The default is TUTTI_CLASSPATH, or else tutti/jvm/jars in the user's cache."`
	HangTimeout  time.Duration `key:"hang_timeout" doc:"How long a worker may owe a response and send none, before it is killed and started again. The default is 5m."`
	StartTimeout time.Duration `key:"start_timeout" doc:"How long a worker may take to load the model. The default is 30m."`
}

func (c *jvmConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	return checkFramework(ctx, site, c)
}

// Inspect returns the model's tensors and the other shapes of its inputs, for a config reader that wires the step itself.
func (c *jvmConfig) Inspect(ctx context.Context, site *dag.Site) (batch.Model, [][]int, error) {
	return inspect(ctx, site, c)
}

func (c *jvmConfig) framework(ctx context.Context, site *dag.Site) (*framework, error) {
	file, err := site.Path(ctx, c.Model)
	if err != nil {
		return nil, dag.KeyErrorf("model", "%w", err)
	}
	if c.Normalize == nil && hasNormalizer(file) {
		return nil, dag.KeyErrorf("model", "%s was saved with a normalizer: "+
			"set normalize to true to apply it, or to false if the inputs are normalized already", c.Model)
	}
	cache, err := CacheFolder("jvm")
	if err != nil {
		return nil, err
	}
	classpath, err := c.classpath(ctx, site, cache)
	if err != nil {
		return nil, err
	}

	m := &Model{
		Options: Options{HangTimeout: c.HangTimeout, StartTimeout: c.StartTimeout},
		file:    absolute(file),
		args:    map[string]string{"outputs": strings.Join(c.OutputNames, "\n"), "loader": c.Loader},
		program: func(ctx context.Context) (program, error) {
			w, err := java.Prepare(ctx, classpath, cache)
			if errors.Is(err, java.ErrMissing) {
				err = missingError{err}
			}
			return program{language: "Java", needs: "Java 11 or later", executable: w.Java, command: w.Command}, err
		},
	}
	if c.Normalize != nil {
		m.args["normalize"] = strconv.FormatBool(*c.Normalize)
	}
	install := func() string {
		return "this step needs a JDK, 11 or later, and Deeplearning4j's jars, which `" + java.InstallCommand(cache) +
			"` installs; or name your own in " + classpathVariable
	}
	return &framework{
		frameworkKeys: c.frameworkKeys,
		model:         m,
		name:          "Java",
		which:         strings.Join(classpath, "\x00"),
		install:       install,
	}, nil
}

// hasNormalizer reports whether a file is a .zip into which Deeplearning4j's ModelSerializer has put a normalizer.
func hasNormalizer(file string) bool {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return false
	}
	defer func() { _ = archive.Close() }() // it was only read
	return slices.ContainsFunc(archive.File, func(entry *zip.File) bool { return entry.Name == "normalizer.bin" })
}

// classpath returns the step's own class path, or else that of the environment, or else the jars in the cache.
func (c *jvmConfig) classpath(ctx context.Context, site *dag.Site, cache string) (paths []string, _ error) {
	for _, entry := range c.Classpath {
		path, err := site.Path(ctx, entry)
		if err != nil {
			return nil, dag.KeyErrorf("classpath", "%w", err)
		}
		paths = append(paths, absolute(path))
	}
	if len(paths) == 0 {
		paths = filepath.SplitList(os.Getenv(classpathVariable))
	}
	if len(paths) == 0 {
		paths = []string{filepath.Join(cache, "jars")}
	}
	code := java.Code(paths)
	for _, file := range code[:min(len(code), maxTracked)] {
		_, _ = site.Path(ctx, file) // so that a reload and the cache notice a change
	}
	return paths, nil
}
