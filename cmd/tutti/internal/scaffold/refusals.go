package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// Whoever runs tutti config --model has typed no step, kind or key. So a refusal speaks of the model, its files and the flags.

const (
	whatModelIs         = "--model takes hf://OWNER/NAME, a model's folder or an .onnx file"
	aboutGGUF           = "GGUF is not implemented: pass the model from which it was converted, which has safetensors"
	callTriton          = "and start a config that calls it with `tutti config -p triton -y`"
	aboutLanguageModels = "To embed texts with it, pass --task embed, and --pooling as its card says. " +
		"tutti generates text only with the T5 family: for that, serve this model on Triton, " + callTriton
	aboutPickle = "only Python can load it: convert a scikit-learn model with skl2onnx.to_onnx, or a PyTorch module with " +
		"torch.onnx.export, and pass the .onnx file"
)

var (
	// repositoryName matches OWNER/NAME.
	repositoryName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	// hubPage matches the address of a model's page, or of a file's.
	hubPage = regexp.MustCompile(`^(?:https?://)?(?:huggingface\.co|hf\.co)/([^/]+/[^/?#]+)(?:/(?:tree|blob|resolve)/([^/?#]+)([^?#]*))?`)
)

// refuseMissing says what a user may have meant by a model that is no path.
func refuseMissing(model string, cause error) error {
	name, _, _ := strings.Cut(model, "@")
	page := hubPage.FindStringSubmatch(model)
	switch {
	case !errors.Is(cause, fs.ErrNotExist):
		return cause
	case page != nil && page[2] != "":
		return fmt.Errorf("%s is a web address: write hf://%s@%s%s", model, page[1], page[2], page[3])
	case page != nil:
		return fmt.Errorf("%s is a web address: write hf://%s", model, page[1])
	case repositoryName.MatchString(name) && !isONNX(model):
		return fmt.Errorf("there is no folder %s: for the model on the hub, write hf://%[1]s", model)
	}
	return fmt.Errorf("there is no folder or file %q: %s", model, whatModelIs)
}

// modelParts are the extensions of the files in a folder that transformers saves.
var modelParts = []string{".safetensors", ".bin", ".json"}

// refuseFile refuses a file that is no ONNX model, by its name. It returns nil if the name says nothing.
func refuseFile(model string) error {
	if place, isHub := hub.Split(model); isHub && place.Path == "" {
		return nil // a repository's name may end in anything
	}
	switch extension := strings.ToLower(filepath.Ext(model)); {
	case extension == ".gguf":
		return fmt.Errorf("%s: %s", model, aboutGGUF)
	case slices.Contains([]string{".pkl", ".pickle", ".joblib", ".pt", ".pth"}, extension):
		return fmt.Errorf("%s: %s", model, aboutPickle)
	case slices.Contains(modelParts, extension):
		folder, _ := splitFile(model)
		return fmt.Errorf("%s is one file of a model: pass its folder, as in %s", model, modelconfig.ShellLine("--model", folder))
	}
	return nil
}

// splitFile parts a path or a reference into the folder and the file's name.
func splitFile(ref string) (folder, name string) {
	if !files.IsRemote(ref) {
		return filepath.Dir(ref), filepath.Base(ref)
	}
	slash := strings.LastIndex(ref, "/")
	return ref[:slash], ref[slash+1:]
}

// localFiles returns the files that match some patterns. It returns none for a remote folder, which cannot be listed.
func localFiles(ctx context.Context, folder modelconfig.Folder, patterns ...string) (names []string) {
	if files.IsRemote(folder.Ref) {
		return nil
	}
	path, err := folder.Files.Path(ctx, folder.Ref)
	if err != nil {
		return nil
	}
	for _, pattern := range patterns {
		found, _ := fs.Glob(os.DirFS(path), pattern) // the patterns are well formed
		names = append(names, found...)
	}
	return names
}

// holdsGGUF reports whether a folder has GGUF files or, as such repositories do, says so in its name.
func holdsGGUF(ctx context.Context, folder modelconfig.Folder) bool {
	if files.IsRemote(folder.Ref) {
		return strings.Contains(strings.ToLower(folder.Ref), "gguf")
	}
	return len(localFiles(ctx, folder, "*.gguf")) > 0
}

// noWeights says that a folder has no weights in a format that tutti reads.
func noWeights(ctx context.Context, folder modelconfig.Folder) string {
	if holdsGGUF(ctx, folder) {
		return aboutGGUF + "."
	}
	return "found neither model.safetensors nor model.onnx: load the model in transformers and write it out with save_pretrained."
}

// refuseFolder says what to pass in place of a folder with no config.json. model is what the user calls it.
func refuseFolder(ctx context.Context, folder modelconfig.Folder, model string) error {
	flag := func(path string) string {
		return modelconfig.ShellLine("--model", modelconfig.Folder{Ref: model}.Join(path))
	}
	graph, err := folder.First(ctx, slices.Concat(exportFiles, localFiles(ctx, folder, "*.onnx"))...)
	inner := localFiles(ctx, folder, "*/"+modelconfig.File, "snapshots/*/"+modelconfig.File)
	hint := whatModelIs
	switch {
	case err != nil:
		return err
	case graph != "":
		hint = "to run its ONNX file, pass " + flag(graph)
	case len(inner) > 0:
		hint = "a folder within it has one, as in " + flag(filepath.Dir(inner[0]))
	case holdsGGUF(ctx, folder):
		hint = aboutGGUF
	}
	return fmt.Errorf("found no %s, which transformers saves with a model: %s", modelconfig.File, hint)
}

// mediumKeys are keys of config.json that only a model for some other medium than text has.
var mediumKeys = []struct {
	medium string
	keys   []string
}{
	{"an audio model", []string{"num_mel_bins", "conv_dim", "audio_config", "sampling_rate"}},
	{"an image model", []string{
		"vision_config", "image_size", "patch_size", "num_channels", "pretrained_cfg", "backbone", "backbone_config",
	}},
}

// refuseOtherMedia refuses a model for sound, and one for images that is no classifier.
func (d *description) refuseOtherMedia() error {
	values := d.values
	if encoder, ok := values["encoder"].(map[string]any); ok { // the model joins two, and takes what the first takes
		values = encoder
	}
	for _, m := range mediumKeys {
		isOfMedium := slices.ContainsFunc(m.keys, func(key string) bool { return values[key] != nil })
		if isOfMedium && !strings.HasSuffix(d.Class(), "ForImageClassification") {
			return fmt.Errorf("%s is %s, %w", d.title(), m.medium, errOtherMedium)
		}
	}
	return nil
}

// These are in the refusal of a model whose inputs or outputs tutti config does not know.
var (
	errOtherMedium = errors.New("and tutti config knows text models and ViT's image classifiers")
	errOtherHead   = errors.New("is not an embedding model, classifier, cross-encoder, token classifier, " +
		"extractive QA or text-to-text model")
)

// needsTensors reports whether a model was refused that can still run on its own tensors, from an ONNX file.
func needsTensors(err error) bool {
	return errors.Is(err, errOtherMedium) || errors.Is(err, errOtherHead)
}

// offerTensors adds the remedy to a refusal that needsTensors. model is what the user calls the folder.
func offerTensors(ctx context.Context, cause error, folder modelconfig.Folder, model string) error {
	remedy := "export it to ONNX, and pass that file to --model"
	if file, _ := folder.First(ctx, exportFiles...); file != "" { // without an answer, the general remedy still holds
		remedy = "pass " + modelconfig.ShellLine("--model", modelconfig.Folder{Ref: model}.Join(file))
	}
	return fmt.Errorf("%w. For a config that takes and gives the model's own tensors, %s", cause, remedy)
}

// isLanguageModel reports whether the model was saved with a head that generates text.
func (d *description) isLanguageModel() bool {
	return strings.HasSuffix(d.Class(), "ForCausalLM") || strings.HasSuffix(d.Class(), "LMHeadModel")
}

// refuseHead refuses a text model whose class is for none of the tasks.
func (d *description) refuseHead() error {
	if d.isLanguageModel() {
		return fmt.Errorf("%s is not an embedding model or a classifier. %s", d.title(), aboutLanguageModels)
	}
	return fmt.Errorf("%s %w (--task embed leaves out its head)", d.title(), errOtherHead)
}

// checkPooling refuses a mode that the pool kind lacks.
func checkPooling(options Options) error {
	index := slices.IndexFunc(options.Kinds, func(kind dag.Kind) bool { return kind.Name == "pool" })
	if index < 0 || options.Pooling == "" {
		return nil
	}
	for _, field := range document.Fields(options.Kinds[index].New()) {
		if field.Key == "mode" && !slices.Contains(field.Enum, options.Pooling) {
			return errors.New(suggest.Unknown("--pooling", options.Pooling, field.Enum))
		}
	}
	return nil
}

var (
	// stepAndKey matches where a fault says that it is.
	stepAndKey = regexp.MustCompile(`^step "[^"]*": (?:(?:model|tokenizer|labels|inputs): )?`)
	// keysAsFlags names the flag that writes a key.
	keysAsFlags = strings.NewReplacer("set ignore_generation_config: true", "pass --ignore-generation-config")
)

// rewordFaults returns the faults of a config that nobody has seen, as a refusal of the model that it was written for.
func rewordFaults(faults dag.Faults) error {
	var causes []string
	for _, fault := range faults {
		cause := keysAsFlags.Replace(stepAndKey.ReplaceAllString(fault.Message, ""))
		if !fault.Warning && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	return errors.New(strings.Join(causes, "\n"))
}

// nameModel starts a refusal with the model as the user calls it, in place of ref, which is what a config calls it.
func nameModel(err error, model, ref string) error {
	return dag.Errorf(dag.CodeOf(err), "%s: %s", model, strings.TrimPrefix(err.Error(), ref+": "))
}
