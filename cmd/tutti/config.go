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
	cmd := &cobra.Command{
		Use:   "config (--model MODEL | --pipeline KIND,KIND)",
		Short: "Write a working config for a model, or a skeleton for a list of kinds",
		Example: "  tutti config --model hf://sentence-transformers/all-MiniLM-L6-v2 -y -o embed.yaml\n" +
			"  tutti config -p tokenize,onnx,pool -y\n" +
			"  tutti config -p image_to_ndarray,onnx,classifier_output -o konduit.json",
		Args: cobra.NoArgs,
	}
	model := cmd.Flags().String("model", "", "hf://OWNER/NAME or a model's folder; no weights are downloaded")
	pipeline := cmd.Flags().StringSliceP("pipeline", "p", nil, "the kinds of the steps, in order; tutti kinds lists them")
	output := cmd.Flags().StringP("output", "o", "", "the file to write (default standard output)")
	force := cmd.Flags().Bool("force", false, "replace the file of --output if it exists")
	asYAML := cmd.Flags().BoolP("yaml", "y", false, "write YAML with comments (default JSON, unless the file ends in .yaml or .yml)")
	format := cmd.Flags().String("format", "", "tutti or konduit (default konduit for a graph, or if a step is Konduit's alone)")
	protocol := cmd.Flags().String("protocol", "http", "in Konduit's format: http, grpc, mqtt or kafka")
	minified := cmd.Flags().BoolP("minified", "m", false, "in Konduit's format: write JSON on one line")
	options := scaffold.Options{Kinds: kinds, Progress: os.Stderr}
	cmd.Flags().StringVar(&options.Pooling, "pooling", "", "mean, cls, max or last, for an embedding model whose files name no pooling")
	cmd.Flags().StringSliceVar(&options.IgnoreKeys, "ignore-keys", nil, "unknown keys of an encoder's config.json that change no answer")
	cmd.Flags().BoolVar(&options.IgnoreGenerationConfig, "ignore-generation-config", false,
		"run a text-to-text model without the rules of decoding that are not implemented")
	cmd.MarkFlagsOneRequired("model", "pipeline")
	for _, name := range []string{"model", "pooling", "ignore-keys", "ignore-generation-config"} {
		cmd.MarkFlagsMutuallyExclusive(name, "pipeline")
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		template := konduitfile.Template{Pipeline: strings.Join(*pipeline, ","), Protocol: *protocol, YAML: *asYAML, Minified: *minified}
		switch konduitFlag := cmd.Flags().Changed("protocol") || *minified; {
		case *format != "" && *format != "tutti" && *format != "konduit":
			return errors.New(suggest.Unknown("format", *format, []string{"tutti", "konduit"}))
		case konduitFlag && *format == "tutti", (konduitFlag || *format == "konduit") && cmd.Flags().Changed("model"):
			return errors.New("--protocol and --minified are for Konduit's format, which is written only for --pipeline")
		case konduitFlag || *format == "konduit" || *format == "" && template.OnlyKonduits(kinds):
			text, err := template.Text(kinds)
			if err != nil {
				return err
			}
			return writeConfig(cmd, *output, text, *force)
		}
		extension := strings.ToLower(filepath.Ext(*output))
		if *asYAML && extension == ".json" {
			return errors.New("a file that ends in .json is read as JSON: drop --yaml, or end the name in .yaml")
		}
		if isFile(*output) {
			options.Dir = filepath.Dir(*output)
		}
		var config *scaffold.Config
		if cmd.Flags().Changed("model") {
			config, err = scaffold.ForModel(cmd.Context(), *model, options)
		} else {
			config, err = scaffold.Skeleton(cmd.Context(), *pipeline, kinds)
		}
		if err != nil {
			return err
		}
		for _, note := range config.Notes {
			cmd.PrintErrln(note)
		}
		text := config.JSON()
		if *asYAML || extension == ".yaml" || extension == ".yml" {
			text = config.YAML()
		}
		return writeConfig(cmd, *output, text, *force)
	}
	return cmd
}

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
