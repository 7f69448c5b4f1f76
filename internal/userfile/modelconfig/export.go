package modelconfig

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

// ExportFile is where a Conversion puts the ONNX file, and where sentence-transformers and transformers.js look for one.
const ExportFile = "onnx/model.onnx"

// A Conversion writes the shell commands that add a file to a model's folder. The folder's other files stay as they are,
// since an exporter's copies of them lack the pooling, the prompts and the length limit.
type Conversion struct {
	// Model is hf://OWNER/NAME, an s3:// reference, or a path from the working folder.
	Model string
	// EncoderPath is the subfolder with config.json.
	EncoderPath string
	// Values has all keys of config.json.
	Values map[string]any
	Common
	// For is the head that the export must have.
	For Head
	// Flags follow the model in the last command, which is tutti config.
	Flags []string
}

// exportTasks have, for each head, the task of optimum and the class of transformers.
var exportTasks = map[Head]struct{ task, class string }{
	Embedding:              {"feature-extraction", "AutoModel"},
	SequenceClassification: {"text-classification", "AutoModelForSequenceClassification"},
	TokenClassification:    {"token-classification", "AutoModelForTokenClassification"},
	QuestionAnswering:      {"question-answering", "AutoModelForQuestionAnswering"},
	ImageClassification:    {"image-classification", "AutoModelForImageClassification"},
}

// optimumTypes are exported with optimum. That needs transformers 4, which lacks the newer families, and which ignores
// the rope_parameters that version 5 saves. So no family with that key may be here.
var optimumTypes = []string{
	"albert", "bert", "camembert", "convbert", "data2vec-text", "deberta", "deberta-v2", "distilbert", "electra", "flaubert",
	"gpt2", "mobilebert", "mpnet", "rembert", "roberta", "roformer", "squeezebert", "xlm", "xlm-roberta",
}

// torchExport exports any text model that the installed transformers loads. It takes a class, and further arguments for
// the model and for the tokenizer.
const torchExport = `import sys, torch, transformers; folder = sys.argv[1]; ` +
	`model = transformers.%s.from_pretrained(folder, dtype="float32"%s).eval(); model.config.use_cache = False; ` +
	`inputs = dict(transformers.AutoTokenizer.from_pretrained(folder%s)(["a b c d"], return_tensors="pt")); ` +
	`torch.onnx.export(model, (), folder + "/` + ExportFile + `", kwargs=inputs, output_names=list(model(**inputs)), ` +
	`dynamic_shapes={name: {1: "tokens"} for name in inputs}, dynamo=True)`

// ToONNX says how to export the model, with a command on each further line.
func (c Conversion) ToONNX() string {
	names, exportable := exportTasks[c.For]
	hasOwnCode := c.Values["auto_map"] != nil
	isT5 := strings.HasSuffix(c.ModelType, "t5")
	switch {
	case c.For == Embedding && c.Values["is_encoder_decoder"] == true && !isT5: // an exporter would give the decoder's states
		return "Export the part that embeds to ONNX, and pass that file to tutti config --model."
	case c.Values["quantization_config"] != nil:
		return "Use the model from which this one was quantized."
	case !exportable && c.For != "":
		return "An export to ONNX would not help, since this use of a model is implemented only for safetensors."
	case !exportable || c.hasForeignClass() && !hasOwnCode:
		// An exporter would load the usual class in its place, with random weights for whatever is missing.
		return "Export it to ONNX with the code that defines it, and pass that file to tutti config --model."
	}

	folder := c.encoderFolder()
	output := folder + "/" + path.Dir(ExportFile)
	if c.For == ImageClassification || !hasOwnCode && slices.Contains(optimumTypes, c.ModelType) {
		return c.commands("To export it to ONNX, run this in a Python environment of its own, since optimum needs transformers 4:",
			ShellLine("pip", "install", "optimum-onnx[onnxruntime]"),
			ShellLine("optimum-cli", "export", "onnx", "--model", folder, "--task", names.task, "--library-name", "transformers", output))
	}

	lead := "To export it to ONNX, run:"
	var trust, attention string
	if hasOwnCode {
		lead = "To export it to ONNX, run this if you trust the model's own Python code, which it executes:"
		trust = ", trust_remote_code=True"
	}
	if isT5 && c.For == Embedding {
		names.class = "AutoModelForTextEncoding"    // AutoModel would bring the decoder
		attention = `, attn_implementation="eager"` // PyTorch fails to export its default
	}
	script := fmt.Sprintf(torchExport, names.class, trust+attention, trust)
	return c.commands(lead, "pip install torch transformers onnxscript",
		ShellLine("mkdir", "-p", output), ShellLine("python", "-c", script, folder))
}

// ToSafetensors says how to save the model's weights as safetensors, with a command on each further line.
func (c Conversion) ToSafetensors() string {
	const script = `import sys, transformers; folder = sys.argv[1]; ` +
		`name = (transformers.AutoConfig.from_pretrained(folder).architectures or ["AutoModel"])[0]; ` +
		`getattr(transformers, name).from_pretrained(folder).save_pretrained(folder)`
	return c.commands("To convert them, run:", "pip install torch transformers",
		ShellLine("python", "-c", script, c.encoderFolder()))
}

// hasForeignClass reports whether the name of the model's class is not one that transformers gives to its model_type.
func (c Conversion) hasForeignClass() bool {
	squeeze := strings.NewReplacer("-", "", "_", "")
	modelType := squeeze.Replace(strings.TrimSuffix(c.ModelType, "_text"))
	return c.Class() != "" && !strings.HasPrefix(strings.ToLower(c.Class()), modelType)
}

// commands returns a sentence, and below it the commands that install, download, convert and write the config.
func (c Conversion) commands(lead, install string, convert ...string) string {
	lines := []string{lead, install}
	if repository, isHub := hub.Split(c.Model); isHub {
		download := []string{"hf", "download", repository.Name, "--local-dir", path.Base(repository.Name)}
		if repository.Revision != "" {
			download = append(download, "--revision", repository.Revision)
		}
		lines = append(lines, ShellLine(download...))
	}
	if s3.IsRef(c.Model) {
		lines[0] = fmt.Sprintf("Copy the folder to ./%s. %s", c.localFolder(), lead)
	}
	lines = append(lines, convert...)
	lines = append(lines, ShellLine(append([]string{"tutti", "config", "--model", c.localFolder()}, c.Flags...)...))
	return strings.Join(lines, "\n  ")
}

// localFolder returns the model's folder, or where the commands download it.
func (c Conversion) localFolder() string {
	folder := path.Clean(c.Model)
	if repository, isHub := hub.Split(c.Model); isHub {
		folder = path.Join(path.Base(repository.Name), repository.Path)
	}
	if s3.IsRef(c.Model) {
		folder = path.Base(c.Model)
	}
	if strings.HasPrefix(folder, "-") { // which a command would take for a flag
		return "./" + folder
	}
	return folder
}

func (c Conversion) encoderFolder() string {
	return Folder{Ref: c.localFolder()}.Join(c.EncoderPath)
}

var plainShellWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// ShellLine returns a command that can be pasted into a POSIX shell.
func ShellLine(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainShellWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
