package main

import (
	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
)

func checkCommand(kinds []dag.Kind) *cobra.Command {
	return &cobra.Command{
		Use:   "check [CONFIG]",
		Short: "Report all that is wrong in a config, without downloading weights",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := loadToCheck(cmd, args, kinds)
			if err != nil {
				return err
			}
			for _, e := range config.Endpoints() {
				if !e.Versioned() { // a model is explained below
					cmd.Println("ok", e.Signature())
				}
			}
			for _, model := range config.Models() {
				cmd.Print("ok ", repository.Explain(model))
			}
			return nil
		},
	}
}
