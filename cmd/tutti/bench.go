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
	var options benchOptions
	cmd := &cobra.Command{
		Use:   "bench [CONFIG] --input FILE",
		Short: "Measure an ensemble on a file of rows",
		Long:  "Runs the ensemble in this process, with no HTTP, and prints its rate and latency for each number of callers.",
		Args:  cobra.MaximumNArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return options.run(cmd, args, kinds) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.ensemble, "ensemble", "e", "", "the ensemble to run (default the config's default)")
	flags.StringVar(&options.file.Name, "input", "", "a file of rows, as run takes it")
	flags.StringVar(&options.file.Format, "format", "", formatUsage)
	flags.StringVar(&options.file.Decimal, "decimal", "", decimalUsage)
	flags.IntSliceVar(&options.callers, "callers", []int{1, 8, 32}, "the numbers of callers to try")
	flags.IntVar(&options.load.Rows, "rows", 1, "the rows in each request")
	flags.DurationVar(&options.load.Duration, "duration", 5*time.Second, "how long to try each")
	flags.BoolVar(&options.load.Cached, "cache", false, "let the config's caches answer")
	flags.String("python", "", pythonUsage)
	return cmd
}

// benchOptions are the flags of bench.
type benchOptions struct {
	ensemble string
	file     rowfile.Options
	callers  []int
	load     measure.Load
}

func (o *benchOptions) check(limits gateway.Limits) error {
	if o.file.Name == "" {
		return errors.New("name a file of your own rows with --input")
	}
	validRows := o.load.Rows >= 1 && o.load.Rows <= limits.Rows
	validCallers := len(o.callers) > 0 && slices.Min(o.callers) >= 1 && slices.Max(o.callers) <= maxBenchCallers
	if !validRows || !validCallers {
		return fmt.Errorf("--rows takes 1 to %d, and --callers 1 to %d", limits.Rows, maxBenchCallers)
	}
	return nil
}

func (o *benchOptions) run(cmd *cobra.Command, args []string, kinds []dag.Kind) error {
	limits := gateway.DefaultLimits()
	if err := o.check(limits); err != nil {
		return err
	}
	file, err := os.Open(o.file.Name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	service := gateway.New(limits)
	defer service.Close()
	lease, err := openEnsemble(cmd, args, kinds, service, o.ensemble)
	if err != nil {
		return err
	}
	defer lease.Release()

	o.file.Limits = limits
	o.file.Warn = func(message string) { slog.Warn(message) }
	rows, err := rowfile.Sample(file, lease.Endpoint(), o.file, maxBenchRows)
	if err != nil {
		return err
	}
	return printMeasurements(cmd, lease, rows, o.load, o.callers)
}

// printMeasurements warms the ensemble up, and prints a line for each number of callers.
func printMeasurements(cmd *cobra.Command, lease gateway.Lease, rows []dag.Row, load measure.Load, callers []int) error {
	warmUp := load
	warmUp.Callers = slices.Max(callers)
	warmUp.Duration = load.Duration / 5
	if _, err := measure.Run(cmd.Context(), lease, rows, warmUp); err != nil {
		return err
	}

	millis := func(d time.Duration) float64 { return d.Seconds() * 1000 }
	cmd.Printf("%7s %11s %9s %9s %9s  %s\n",
		"callers", "requests/s", "rows/s", "p50 ms", "p99 ms", "ms a request in each step, waits included")
	for _, count := range callers {
		load.Callers = count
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
