package main

import (
	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/reference"
	"github.com/tutti-gateway/tutti/dag"
)

func schemaCommand(kinds []dag.Kind) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of a config, for an editor",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			schema, err := reference.Schema(kinds)
			if err != nil {
				return err
			}
			cmd.Printf("%s\n", schema)
			return nil
		},
	}
}
