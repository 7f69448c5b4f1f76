package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

func overlayCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "overlay REPOSITORY",
		Short: "Write a first overlay for a Triton model repository",
		Long: "Writes a tutti file that serves the repository as it is. Its comments say where each model runs, and have a line\n" +
			"for each that a native kind may replace. With --triton, the models that tutti cannot run go to those servers.",
		Args: cobra.ExactArgs(1),
	}
	output := cmd.Flags().StringP("output", "o", "", "the file to write, which must not exist (default standard output)")
	servers := cmd.Flags().StringSlice("triton", nil, "the URL of a Triton server, such as grpc://HOST:8001")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		path := args[0]
		if info, err := os.Stat(path); !s3.IsRef(path) && (err != nil || !info.IsDir()) {
			return fmt.Errorf("%s is not a folder: name a Triton model repository", path)
		}
		config, err := configs.Load(cmd.Context(), path, configs.Options{Kinds: kinds, CheckOnly: true})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, config.Close()) }()
		if *output == "" {
			cmd.Print(repository.Draft(config.Models(), filepath.ToSlash(path), *servers))
			return nil
		}
		path, err = relativeTo(filepath.Dir(*output), path)
		if err != nil {
			return err
		}
		file, err := os.OpenFile(*output, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		_, err = file.WriteString(repository.Draft(config.Models(), filepath.ToSlash(path), *servers))
		return errors.Join(err, file.Close())
	}
	return cmd
}

// relativeTo returns a path as a file in a folder must spell it.
func relativeTo(folder, path string) (string, error) {
	if filepath.IsAbs(path) || s3.IsRef(path) {
		return path, nil
	}
	from, fromErr := filepath.Abs(folder)
	to, toErr := filepath.Abs(path)
	if err := errors.Join(fromErr, toErr); err != nil {
		return "", err
	}
	return filepath.Rel(from, to)
}
