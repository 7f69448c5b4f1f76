package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// graphFormats has the renderer of each value of --format.
var graphFormats = map[string]func([]draw.Subject) string{
	"text":    draw.Text,
	"dot":     draw.DOT,
	"mermaid": draw.Mermaid,
	"svg":     draw.SVG,
}

func graphCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph [CONFIG]",
		Short: "Draw the compiled graph, with types and shapes",
		Args:  cobra.MaximumNArgs(1),
	}
	format := cmd.Flags().StringP("format", "f", "text", "text, dot, mermaid or svg")
	ensemble := cmd.Flags().StringP("ensemble", "e", "", "the one ensemble to draw (default all)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		render := graphFormats[strings.ToLower(*format)]
		if render == nil {
			return errors.New(suggest.Unknown("format", *format, slices.Sorted(maps.Keys(graphFormats))))
		}
		config, err := loadToCheck(cmd, args, kinds)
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
		_, err = fmt.Fprint(cmd.OutOrStdout(), render(subjects))
		return err
	}
	return cmd
}
