package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

// configPath returns the CONFIG argument, or "" for the embedded example.
func configPath(args []string) (string, error) {
	switch {
	case len(args) == 0:
		return "", nil
	case args[0] == "":
		return "", errors.New("the config's path is empty")
	default:
		return args[0], nil
	}
}

// loadToCheck compiles a config for a command that only looks at it, and so downloads no weights.
func loadToCheck(cmd *cobra.Command, args []string, kinds []dag.Kind) (*configs.Config, error) {
	return loadConfig(cmd, args, configs.Options{Kinds: kinds, CheckOnly: true})
}

// loadConfig compiles the config that a command's arguments name, and prints its warnings.
func loadConfig(cmd *cobra.Command, args []string, options configs.Options) (*configs.Config, error) {
	path, err := configPath(args)
	if err != nil {
		return nil, err
	}
	options.Progress = os.Stderr
	if python := cmd.Flags().Lookup("python"); python != nil {
		options.Repository.Python = python.Value.String()
	}
	config, err := configs.Load(cmd.Context(), path, options)
	if err == nil && len(config.Warnings) > 0 {
		cmd.PrintErrln(config.Warnings)
	}
	return config, err
}

// openEnsemble starts the service with only the models that one ensemble needs.
func openEnsemble(cmd *cobra.Command, args []string, kinds []dag.Kind, service *gateway.Service, ensemble string) (gateway.Lease, error) {
	config, err := loadConfig(cmd, args, configs.Options{Kinds: kinds})
	if err != nil {
		return gateway.Lease{}, err
	}
	service.Use(config)
	plan, err := config.Choose(ensemble)
	if err != nil {
		return gateway.Lease{}, fmt.Errorf("--ensemble: %w", err)
	}
	if err := config.Open(cmd.Context(), plan); err != nil {
		return gateway.Lease{}, err
	}
	return service.Admit(nil, ensemble)
}
