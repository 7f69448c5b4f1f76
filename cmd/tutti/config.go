package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/configs/scaffold"
	"github.com/tutti-gateway/tutti/dag"
)

func configCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config (--model MODEL | --pipeline KIND,KIND)",
		Short: "Write a working config for a model, or a skeleton for a list of kinds",
		Example: "  tutti config --model hf://sentence-transformers/all-MiniLM-L6-v2 -y -o embed.yaml\n" +
			"  tutti config -p tokenize,onnx,pool -y",
		Args: cobra.NoArgs,
	}
	model := cmd.Flags().String("model", "", "hf://OWNER/NAME or a model's folder; no weights are downloaded")
	pipeline := cmd.Flags().StringSliceP("pipeline", "p", nil, "the kinds of the steps, in order; tutti kinds lists them")
	output := cmd.Flags().StringP("output", "o", "", "the file to write (default standard output)")
	asYAML := cmd.Flags().BoolP("yaml", "y", false, "write YAML with comments (default JSON, unless the file ends in .yaml or .yml)")
	cmd.MarkFlagsOneRequired("model", "pipeline")
	cmd.MarkFlagsMutuallyExclusive("model", "pipeline")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		extension, toFile := strings.ToLower(filepath.Ext(*output)), *output != "" && *output != "-"
		if *asYAML && extension == ".json" {
			return errors.New("a file that ends in .json is read as JSON: drop --yaml, or end the name in .yaml")
		}
		options := scaffold.Options{Kinds: kinds, Progress: os.Stderr}
		if toFile {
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
		if toFile {
			return os.WriteFile(*output, text, 0o666)
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}
