package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
)

func pullCommand(kinds []dag.Kind, rt *onnx.Runtime) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull [CONFIG]",
		Short: "Download what a config needs, so that it starts with no network",
		Long: "Fetches the config's files and weights and, if it has a local model, ONNX Runtime. " +
			"It prints their paths, and loads no model.",
		Args: cobra.MaximumNArgs(1),
	}
	gpu := cmd.Flags().Bool("gpu", false, "fetch the GPU build of ONNX Runtime, though this machine has no driver")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		config, err := loadConfig(cmd, args, configs.Options{Kinds: kinds})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, config.Close()) }()
		if err := config.Pull(cmd.Context()); err != nil {
			return err
		}
		for _, path := range config.Files() {
			cmd.Println(path)
		}
		if !rt.Needed() {
			return nil
		}
		path, err := rt.Fetch(cmd.Context(), *gpu)
		if err != nil {
			return err
		}
		cmd.Println(path)
		return nil
	}
	return cmd
}
