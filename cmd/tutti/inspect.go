package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/reference"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

func checkCommand(kinds []dag.Kind) *cobra.Command {
	return &cobra.Command{
		Use:   "check [CONFIG]",
		Short: "Report all that is wrong in a config, without downloading weights",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := load(cmd, args, kinds, true)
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

var drawings = map[string]func([]draw.Subject) string{"text": draw.Text, "dot": draw.DOT, "mermaid": draw.Mermaid, "svg": draw.SVG}

func graphCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph [CONFIG]",
		Short: "Draw the compiled graph, with types and shapes",
		Args:  cobra.MaximumNArgs(1),
	}
	format := cmd.Flags().StringP("format", "f", "text", "text, dot, mermaid or svg")
	ensemble := cmd.Flags().StringP("ensemble", "e", "", "the one ensemble to draw (default all)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		drawing := drawings[strings.ToLower(*format)]
		if drawing == nil {
			return errors.New(suggest.Unknown("format", *format, slices.Sorted(maps.Keys(drawings))))
		}
		config, err := load(cmd, args, kinds, true)
		if err != nil {
			return err
		}
		endpoints := config.Endpoints()
		if *ensemble != "" {
			plan, err := config.Plan(*ensemble)
			if err != nil {
				return err
			}
			if model := config.Model(*ensemble, ""); model != nil && model.Plan != nil {
				plan = model.Plan
			}
			endpoints = []*endpoint.Endpoint{config.EndpointOf(plan)}
		}
		var subjects []draw.Subject
		for _, e := range endpoints {
			subjects = append(subjects, e.Drawing())
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), drawing(subjects))
		return err
	}
	return cmd
}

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
