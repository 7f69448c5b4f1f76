package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/measure"
	"github.com/tutti-gateway/tutti/cmd/tutti/internal/rowfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

const (
	maxBenchRows    = 100_000
	maxBenchCallers = 4096
)

func benchCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench [CONFIG] --input FILE",
		Short: "Measure an ensemble on a file of rows",
		Long:  "Runs the ensemble in this process, with no HTTP, and prints its rate and latency for each number of callers.",
		Args:  cobra.MaximumNArgs(1),
	}
	var load measure.Load
	ensemble := cmd.Flags().StringP("ensemble", "e", "", "the ensemble to run (default the config's default)")
	input := cmd.Flags().String("input", "", "a file of rows, as run takes it")
	format := cmd.Flags().String("format", "", formatUsage)
	decimal := cmd.Flags().String("decimal", "", decimalUsage)
	callers := cmd.Flags().IntSlice("callers", []int{1, 8, 32}, "the numbers of callers to try")
	cmd.Flags().IntVar(&load.Rows, "rows", 1, "the rows in each request")
	cmd.Flags().DurationVar(&load.Duration, "duration", 5*time.Second, "how long to try each")
	cmd.Flags().BoolVar(&load.Cached, "cache", false, "let the config's caches answer")
	cmd.Flags().String("python", "", pythonUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		limits := gateway.DefaultLimits()
		switch {
		case *input == "":
			return errors.New("name a file of your own rows with --input")
		case load.Rows < 1 || load.Rows > limits.Rows || len(*callers) == 0 || slices.Min(*callers) < 1 || slices.Max(*callers) > maxBenchCallers:
			return fmt.Errorf("--rows takes 1 to %d, and --callers 1 to %d", limits.Rows, maxBenchCallers)
		}
		file, err := os.Open(*input)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		service := gateway.New(limits)
		defer service.Close()
		lease, err := openOne(cmd, args, kinds, service, *ensemble)
		if err != nil {
			return err
		}
		defer lease.Release()
		options := rowfile.Options{Format: *format, Decimal: *decimal, Name: *input, Limits: limits}
		options.Warn = func(message string) { slog.Warn(message) }
		rows, err := rowfile.Sample(file, lease.Endpoint(), options, maxBenchRows)
		if err != nil {
			return err
		}
		return bench(cmd, lease, rows, load, *callers)
	}
	return cmd
}

func bench(cmd *cobra.Command, lease gateway.Lease, rows []dag.Row, load measure.Load, callers []int) error {
	warmUp := load
	warmUp.Callers = slices.Max(callers)
	warmUp.Duration = load.Duration / 5
	if _, err := measure.Run(cmd.Context(), lease, rows, warmUp); err != nil {
		return err
	}
	millis := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	cmd.Printf("%7s %11s %9s %9s %9s  %s\n", "callers", "requests/s", "rows/s", "p50 ms", "p99 ms", "ms a request in each step, waits included")
	for _, load.Callers = range callers {
		result, err := measure.Run(cmd.Context(), lease, rows, load)
		if err != nil {
			return err
		}
		var steps []string
		for _, step := range result.Steps {
			steps = append(steps, fmt.Sprintf("%s %.2f", step.Key, millis(step.Value)/float64(len(result.Latencies))))
		}
		cmd.Printf("%7d %11.1f %9.1f %9.2f %9.2f  %s\n", load.Callers, result.Rate(), result.Rate()*float64(load.Rows),
			millis(result.Quantile(0.5)), millis(result.Quantile(0.99)), strings.Join(steps, ", "))
	}
	return nil
}
