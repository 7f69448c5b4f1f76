// Command tutti serves, runs, checks and draws ensembles of preprocessing steps and models.
//
// Start at rootCommand. Each subcommand has a file of its name; serve.go has the life of a server, and the serve_*.go
// files its flags and ports. kinds.go lists the kinds of step that the binary has, and doors.go the ways to call it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/automaxprocs/maxprocs"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
)

func main() {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := rootCommand()
	root.SetArgs(respellKonduit(os.Args[1:]))
	if err := root.ExecuteContext(ctx); err != nil {
		if faults, ok := errors.AsType[dag.Faults](err); ok {
			fmt.Fprintln(os.Stderr, faults)
		} else {
			fmt.Fprintln(os.Stderr, "tutti:", dag.Reveal(err))
		}
		os.Exit(1)
	}
}

// cores is how many the process may use. It is read at the start, since a model on the CPU's kernels raises GOMAXPROCS.
var cores = followQuota()

// followQuota sets GOMAXPROCS to a container's quota, rounded down, and returns it.
//
// Go follows a quota by itself, but never below two cores and rounding up. Models would then spend the quota early in
// each period and be stopped for the rest. Where no quota can be read, Go's choice holds.
func followQuota() int {
	_, _ = maxprocs.Set()
	turn.Shared.Resize(runtime.GOMAXPROCS(0))
	return runtime.GOMAXPROCS(0)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tutti",
		Short: "Serves ensembles of preprocessing steps and models",
		Long: "tutti compiles a config into a checked graph of preprocessing steps and models, and serves it.\n" +
			"CONFIG is a YAML or JSON file, tutti's or Konduit Serving's, or the folder of a Triton model repository.\n" +
			"Left out, it is the embedded example, which sorts customers' messages.",
		SilenceUsage:  true,
		SilenceErrors: true,
		Version:       buildVersion(),
	}
	root.SetOut(os.Stdout)
	rt := onnx.NewRuntime(cores, os.Stderr)
	all := kinds(rt)
	root.AddCommand(
		serveCommand(all),
		runCommand(all),
		checkCommand(all),
		graphCommand(all),
		configCommand(all),
		overlayCommand(all),
		cacheCommand(all),
		kindsCommand(all),
		schemaCommand(all),
		pullCommand(all, rt),
		doctorCommand(all, rt),
		benchCommand(all),
		probeCommand(),
		versionCommand(),
	)
	addCompletions(root, all)
	root.AddCommand(absentKonduitCommands()...)
	return root
}
