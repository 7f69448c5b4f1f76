package main

import (
	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/reference"
	"github.com/tutti-gateway/tutti/dag"
)

func kindsCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kinds [KIND]",
		Short: "List the kinds of step, or describe one",
		Args:  cobra.MaximumNArgs(1),
	}
	markdown := cmd.Flags().Bool("markdown", false, "write the whole reference as Markdown")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 0:
			kind, err := dag.KindNamed(kinds, args[0])
			if err != nil {
				return err
			}
			cmd.Print(reference.Kind(kind))
		case *markdown:
			cmd.Print(reference.Page(kinds))
		default:
			cmd.Print(reference.List(kinds))
		}
		return nil
	}
	return cmd
}
