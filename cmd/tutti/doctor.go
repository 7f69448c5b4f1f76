package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
)

// answerTimeout is how long doctor waits for Redis and for servers.
const answerTimeout = 5 * time.Second

func doctorCommand(kinds []dag.Kind, rt *onnx.Runtime) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [CONFIG]",
		Short: "Try what a config needs: ONNX Runtime, the GPU, Redis and Triton servers",
		Long:  "Prints a line for each, and exits with 1 if one that the config needs does not work. It downloads no weights.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d := &doctor{Command: cmd}
			d.report("tutti", fmt.Sprintf("%s, on %d of %d cores", built(), runtime.GOMAXPROCS(0), runtime.NumCPU()), nil)
			config, err := load(cmd, args, kinds, true)
			if err != nil {
				d.report("config", "", err)
			} else {
				d.report("config", "it compiles", nil)
				d.remotes(config)
				d.failed = config.Close() != nil || d.failed
			}
			if err != nil || rt.Needed() {
				d.runtime(rt)
			}
			if d.failed {
				return errors.New("something that the config needs does not work")
			}
			return nil
		},
	}
}

type doctor struct {
	*cobra.Command
	failed bool
}

func (d *doctor) report(subject, finding string, err error) {
	verdict := "ok"
	if err != nil {
		verdict, finding, d.failed = "FAIL", finding+err.Error(), true
	}
	const indent = "\n                    "
	d.Printf("%-5s %-13s %s\n", verdict, subject, strings.ReplaceAll(strings.Map(printable, finding), "\n", indent))
}

func (d *doctor) runtime(rt *onnx.Runtime) {
	found, err := rt.Diagnose(d.Context())
	if err != nil {
		d.report("ONNX Runtime", "", err)
		return
	}
	d.report("ONNX Runtime", found.Version+" at "+found.Path, nil)
	switch {
	case found.CUDA == nil && found.Driver:
		d.report("GPU", "the CUDA provider loads", nil)
	case found.Driver:
		d.report("GPU", "there is a driver, but models would run on the CPU: ", found.CUDA)
	case found.Asked:
		d.report("GPU", "", errors.New("the config asks for one, and there is no NVIDIA driver"))
	default:
		d.report("GPU", "there is no NVIDIA driver, so models run on the CPU", nil)
	}
}

func (d *doctor) remotes(config *configs.Config) {
	ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
	defer cancel()
	for _, pool := range triton.Status(ctx, config.Set) {
		for _, server := range pool.Servers {
			if !server.Up {
				d.report("pool "+pool.Name, server.Address+": ", errors.New(server.Error))
				continue
			}
			finding := fmt.Sprintf("%s answers in %s", server.Address, server.RoundTrip.Round(10*time.Microsecond))
			for _, model := range server.Models {
				finding += fmt.Sprintf("\n%s, version %s: %s", model.Name, model.Version, model.State)
			}
			d.report("pool "+pool.Name, finding, nil)
		}
	}
	for _, plan := range config.Plans() {
		if err := plan.Pending(); err != nil {
			d.report("ensemble", plan.Name()+": ", err)
		}
	}
	if cache, ok := config.Section(dag.CacheSection).(interface {
		Ping(context.Context) (string, error)
	}); ok {
		ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
		defer cancel()
		finding, err := cache.Ping(ctx)
		d.report("cache", finding, err)
	}
}
