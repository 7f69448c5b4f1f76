package scaffold

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

var (
	safetensorsFiles = []string{"model.safetensors", "model.safetensors.index.json"}
	pickleFiles      = []string{"pytorch_model.bin", "pytorch_model.bin.index.json"}
	// exportFiles hold the model as it was trained, and are tried in order.
	exportFiles = []string{modelconfig.ExportFile, "model.onnx"}
	// variantFiles are quantized or otherwise changed, so only the user may choose one.
	variantFiles = []string{
		"onnx/model_fp16.onnx", "onnx/model_quantized.onnx", "onnx/model_int8.onnx", "onnx/model_q4.onnx",
		"model_optimized.onnx", "model_quantized.onnx",
	}
)

// weights say in which forms a model is there, and whether tutti implements it.
type weights struct {
	hasSafetensors, hasPickle bool
	// unimplemented is why the model cannot run from safetensors, or nil. It is set only if there are original weights.
	unimplemented error
}

// hasOriginal reports whether the folder is one that transformers saved, and not only an export of one.
func (w weights) hasOriginal() bool { return w.hasSafetensors || w.hasPickle }

// findWeights chooses the safetensors if tutti implements the model, and otherwise an ONNX export, whose signature it reads.
// It may find neither: see canRun.
func (d *description) findWeights(ctx context.Context, encoder modelconfig.Folder, options Options) error {
	original, err := encoder.First(ctx, slices.Concat(safetensorsFiles, pickleFiles)...)
	if err != nil {
		return err
	}
	d.hasSafetensors = slices.Contains(safetensorsFiles, original)
	d.hasPickle = slices.Contains(pickleFiles, original)

	file := options.exportFile
	if file == "" {
		if err := d.askIfImplemented(ctx, encoder, options); err != nil || d.canRun() || d.head == textToText {
			return err
		}
		file, err = encoder.First(ctx, exportFiles...)
	}
	if file == "" || err != nil {
		return err
	}
	d.export, err = readExport(ctx, encoder, file)
	return err
}

// canRun reports whether findWeights found something to run.
func (d *description) canRun() bool {
	return d.export != nil || d.hasSafetensors && d.unimplemented == nil
}

// askIfImplemented asks the kind that runs safetensors. A fault of another sort, such as a damaged file, is no reason to
// run an export, and is left to the check of the whole config.
func (d *description) askIfImplemented(ctx context.Context, encoder modelconfig.Folder, options Options) error {
	kind := "transformer"
	keys := map[string]any{"model": encoder.Ref, "ignore_keys": options.IgnoreKeys, "token_ids": d.AnswerTokens}
	if own, _ := d.Head(); own != d.head {
		keys["head"] = d.head
	}
	if d.head == textToText {
		kind = "generate"
	}
	index := slices.IndexFunc(options.Kinds, func(k dag.Kind) bool { return k.Name == kind })
	if index < 0 || !d.hasOriginal() {
		return nil
	}

	config := options.Kinds[index].New()
	for _, field := range document.Fields(config) {
		if value, given := keys[field.Key]; given {
			field.Value.Set(reflect.ValueOf(value))
		}
	}
	_, err := config.Check(ctx, &dag.Site{Files: encoder.Files, Name: "model", CheckOnly: true})
	if err != nil && dag.CodeOf(err) == dag.Unavailable {
		return err
	}
	if cause, ok := errors.AsType[modelconfig.UnimplementedError](err); ok {
		d.unimplemented = withIgnoreKeysFlag(cause, options.IgnoreKeys)
	}
	return nil
}

// withIgnoreKeysFlag returns the cause, with the flag as the remedy if it is about unknown keys.
func withIgnoreKeysFlag(cause error, ignored []string) error {
	unknown, ok := errors.AsType[*modelconfig.UnknownKeysError](cause)
	if !ok {
		return cause
	}
	flag := modelconfig.ShellLine("--ignore-keys", strings.Join(slices.Concat(ignored, unknown.Keys), ","))
	return &modelconfig.UnknownKeysError{Where: unknown.Where, Keys: unknown.Keys, Remedy: fmt.Sprintf("pass %.400s", flag)}
}

// adoptExport wires the export, if there is one, and notes why it runs. It refuses one that would not answer as the model does.
func (d *description) adoptExport(ctx context.Context, encoder modelconfig.Folder, options Options) error {
	e := d.export
	if e == nil {
		return nil
	}
	err := d.wireExport()
	wasChosen := options.exportFile != ""
	if err == nil && e.Quantized && d.hasOriginal() && !wasChosen {
		err = fmt.Errorf("it is quantized, so its answers differ (to run it anyway, pass %s)", d.modelFlag(options, e.file))
	}
	switch {
	case err != nil && (wasChosen || !d.hasOriginal()):
		return fmt.Errorf("%s cannot stand for the model: %w. Pass the model from which it was exported", e.file, err)
	case err != nil:
		aboutExport := fmt.Sprintf("Its %s cannot stand in, and a new export takes its place: %v.", e.file, err)
		return d.refuseWeights(ctx, encoder, options, aboutExport)
	case d.unimplemented != nil:
		d.notes = append(d.notes, fmt.Sprintf("This runs the model's own %s, since %v. "+
			"If the weights have changed since that file was exported, delete it and run this command again.", e.file, d.unimplemented))
	}
	if e.padTo > 0 {
		d.maxTokens = min(d.maxTokens, e.padTo)
		d.notes = append(d.notes, fmt.Sprintf("%s takes exactly %d tokens, so each text is padded or cut to that many.", e.file, e.padTo))
	}
	if e.Quantized {
		d.notes = append(d.notes, e.file+" is quantized, so its answers differ from those of the original model.")
	}
	if e.pools() && !d.Found {
		d.notes = append(d.notes, "The export pools by itself, but has lost the prompts and the length limit of sentence-transformers. "+
			"To keep those, pass the model from which it was exported.")
	}
	return nil
}

// refuseWeights says why nothing in the folder can run, and how to add something that can. aboutExport may be empty.
func (d *description) refuseWeights(ctx context.Context, encoder modelconfig.Folder, options Options, aboutExport string) error {
	if d.head == textToText && d.unimplemented != nil {
		return fmt.Errorf("%w. Serve it on Triton, %s", d.unimplemented, callTriton)
	}
	isAskedToEmbed := d.Found || options.Task != "" || options.Pooling != ""
	if d.unimplemented != nil && d.isLanguageModel() && !isAskedToEmbed {
		return fmt.Errorf("%w. %s", d.unimplemented, aboutLanguageModels)
	}
	variant, err := d.findVariant(ctx, encoder)
	if err != nil {
		return err
	}
	if aboutExport == "" && variant != "" {
		aboutExport = fmt.Sprintf("Its %s may be quantized or changed in other ways: to run that file, pass %s.",
			variant, d.modelFlag(options, variant))
	}
	if !d.hasOriginal() {
		return errors.New(strings.TrimSpace(noWeights(ctx, encoder) + " " + aboutExport))
	}
	// The commands take minutes, and must not end in another refusal.
	if d.head != modelconfig.ImageClassification {
		if _, err := loadTokenizer(ctx, encoder); err != nil {
			return errors.Join(d.unimplemented, fmt.Errorf("its tokenizer cannot be read: %w", err))
		}
	}

	conversion := modelconfig.Conversion{
		Model: options.model, EncoderPath: d.EncoderPath, Values: d.values, Common: d.Common, For: d.head, Flags: options.flags(),
	}
	if aboutExport != "" {
		aboutExport += " "
	}
	if d.unimplemented == nil {
		return fmt.Errorf("its weights are in pytorch_model.bin, and tutti reads only safetensors. %s%s",
			aboutExport, conversion.ToSafetensors())
	}
	return fmt.Errorf("%w. %s%s", d.unimplemented, aboutExport, conversion.ToONNX())
}

// findVariant returns an ONNX file that is none of the exportFiles, or "".
func (d *description) findVariant(ctx context.Context, encoder modelconfig.Folder) (string, error) {
	if d.head == textToText || d.export != nil {
		return "", nil
	}
	return encoder.First(ctx, slices.Concat(variantFiles, localFiles(ctx, encoder, "*.onnx", "onnx/*.onnx"))...)
}

// modelFlag returns the flag that names one of the encoder's files.
func (d *description) modelFlag(options Options, file string) string {
	return modelconfig.ShellLine("--model", modelconfig.Folder{Ref: options.model}.In(d.EncoderPath).Join(file))
}
