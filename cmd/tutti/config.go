package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

func configCommand(kinds []dag.Kind) *cobra.Command {
	options := configOptions{scaffold: scaffold.Options{Kinds: kinds, Progress: os.Stderr}}
	cmd := &cobra.Command{
		Use:   "config (--model MODEL | --pipeline KIND,KIND)",
		Short: "Write a working config for a model, or a skeleton for a list of kinds",
		Example: "  tutti config --model hf://sentence-transformers/all-MiniLM-L6-v2 -y -o embed.yaml\n" +
			"  tutti config --model iris.onnx -o iris.yaml\n" +
			"  tutti config -p tokenize,onnx,pool -y\n" +
			"  tutti config -p image_to_ndarray,onnx,classifier_output -o konduit.json",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return options.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&options.model, "model", "",
		"a model's folder or an .onnx file: a path, hf://OWNER/NAME or s3://BUCKET/PATH; no weights are downloaded")
	flags.StringSliceVarP(&options.pipeline, "pipeline", "p", nil, "the kinds of the steps, in order; tutti kinds lists them")
	flags.StringVarP(&options.output, "output", "o", "", "the file to write (default standard output)")
	flags.BoolVar(&options.force, "force", false, "replace the file of --output if it exists")
	flags.BoolVarP(&options.asYAML, "yaml", "y", false,
		"write YAML with comments (default JSON, unless the file ends in .yaml or .yml)")
	flags.StringVar(&options.format, "format", "",
		"tutti or konduit (default konduit for a graph, or if a step is Konduit's alone)")
	flags.StringVar(&options.protocol, "protocol", "http", "in Konduit's format: http, grpc, mqtt or kafka")
	flags.BoolVarP(&options.minified, "minified", "m", false, "in Konduit's format: write JSON on one line")
	flags.StringVar(&options.scaffold.Task, "task", "",
		"what to use the model for, where its files do not say: "+strings.Join(scaffold.Tasks(), ", "))
	flags.StringVar(&options.scaffold.Pooling, "pooling", "",
		"mean, cls, max or last, for an embedding model whose files name no pooling")
	flags.StringSliceVar(&options.scaffold.Columns, "columns", nil,
		"for an .onnx file that takes one list of features: their names, in its order, each of which becomes an input")
	flags.StringSliceVar(&options.scaffold.IgnoreKeys, "ignore-keys", nil,
		"unknown keys of an encoder's config.json that change no answer")
	flags.BoolVar(&options.scaffold.IgnoreGenerationConfig, "ignore-generation-config", false,
		"run a text-to-text model without the rules of decoding that are not implemented")
	cmd.MarkFlagsOneRequired("model", "pipeline")
	for _, name := range []string{"model", "task", "pooling", "columns", "ignore-keys", "ignore-generation-config"} {
		cmd.MarkFlagsMutuallyExclusive(name, "pipeline")
	}
	return cmd
}

// configOptions are the flags of config.
type configOptions struct {
	model    string
	pipeline []string
	output   string
	force    bool
	asYAML   bool
	format   string
	protocol string
	minified bool
	scaffold scaffold.Options
}

func (o *configOptions) run(cmd *cobra.Command) error {
	template := konduitfile.Template{
		Pipeline: strings.Join(o.pipeline, ","),
		Protocol: o.protocol,
		YAML:     o.asYAML,
		Minified: o.minified,
	}
	konduit, err := o.wantsKonduit(cmd, template)
	if err != nil {
		return err
	}
	var text []byte
	if konduit {
		text, err = template.Text(o.scaffold.Kinds)
	} else {
		text, err = o.tuttiText(cmd)
	}
	if err != nil {
		return err
	}
	return writeConfig(cmd, o.output, text, o.force)
}

// wantsKonduit reports whether to write Konduit's format: because a flag asks for it, or the pipeline needs it.
func (o *configOptions) wantsKonduit(cmd *cobra.Command, template konduitfile.Template) (bool, error) {
	if o.format != "" && o.format != "tutti" && o.format != "konduit" {
		return false, errors.New(suggest.Unknown("format", o.format, []string{"tutti", "konduit"}))
	}
	asked := o.format == "konduit" || o.minified || cmd.Flags().Changed("protocol")
	if !asked {
		return o.format == "" && template.OnlyKonduits(o.scaffold.Kinds), nil
	}
	if o.format == "tutti" || cmd.Flags().Changed("model") {
		return false, errors.New("--protocol and --minified are for Konduit's format, which is written only for --pipeline")
	}
	return true, nil
}

// tuttiText returns the config in tutti's own format, and prints the notes that come with it.
func (o *configOptions) tuttiText(cmd *cobra.Command) (_ []byte, err error) {
	extension := strings.ToLower(filepath.Ext(o.output))
	if o.asYAML && extension == ".json" {
		return nil, errors.New("a file that ends in .json is read as JSON: drop --yaml, or end the name in .yaml")
	}
	if isFile(o.output) {
		o.scaffold.Dir = filepath.Dir(o.output)
	}

	var config *scaffold.Config
	if cmd.Flags().Changed("model") {
		config, err = scaffold.ForModel(cmd.Context(), o.model, o.scaffold)
	} else {
		config, err = scaffold.Skeleton(cmd.Context(), o.pipeline, o.scaffold.Kinds)
	}
	if err != nil {
		return nil, err
	}
	for _, note := range config.Notes {
		cmd.PrintErrln(note)
	}

	if o.asYAML || extension == ".yaml" || extension == ".yml" {
		return config.YAML(), nil
	}
	return config.JSON(), nil
}

// isFile reports whether --output names a file, and not standard output.
func isFile(output string) bool { return output != "" && output != "-" }

func writeConfig(cmd *cobra.Command, output string, text []byte, force bool) error {
	if !isFile(output) {
		_, err := cmd.OutOrStdout().Write(text)
		return err
	}
	if !force && wouldLose(output, text) {
		return fmt.Errorf("%s already exists, with other content: name another file, or pass --force to replace it", output)
	}
	return os.WriteFile(output, text, 0o666)
}

// wouldLose reports whether anything is lost if text is written to path.
// A device, a pipe, an empty file and a file with that same text have nothing to lose.
func wouldLose(path string, text []byte) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	if info.Size() != int64(len(text)) {
		return true
	}
	old, err := os.ReadFile(path)
	return err != nil || !bytes.Equal(old, text)
}
