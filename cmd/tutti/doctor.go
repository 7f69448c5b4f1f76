package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/step/needs"
)

// answerTimeout is how long doctor waits for Redis, a server or a broker.
const answerTimeout = 5 * time.Second

func doctorCommand(kinds []dag.Kind, rt *onnx.Runtime) *cobra.Command {
	var brokers streams
	cmd := &cobra.Command{
		Use:   "doctor [CONFIG]",
		Short: "Try what a config needs: weights, ONNX Runtime, the GPU, other programs, servers and brokers",
		Long:  "Prints a line for each, and exits with 1 if one that the config needs does not work. It downloads no weights.\nTo try a broker, give it the flags that serve gets.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d := &doctor{Command: cmd}
			d.report("tutti", fmt.Sprintf("%s, on %d of %d cores", built(), runtime.GOMAXPROCS(0), runtime.NumCPU()), nil)
			ctx, programs := needs.Collect(cmd.Context())
			cmd.SetContext(ctx)
			var konduit *konduitfile.Server
			config, err := load(cmd, args, kinds, true)
			if err != nil {
				d.report("config", "", err)
			} else {
				d.report("config", "it compiles", nil)
				d.files(config)
				d.remotes(config)
				konduit = config.Konduit
				d.failed = config.Close() != nil || d.failed
			}
			for _, program := range programs() {
				path, err := program.Try(ctx)
				d.report(program.Name, path, err)
			}
			d.brokers(&brokers, konduit)
			if err != nil || rt.Needed() {
				d.runtime(rt)
			}
			if d.failed {
				return errors.New("something that the config needs does not work")
			}
			return nil
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().String("python", "", pythonUsage)
	brokers.addBrokerFlags(cmd.Flags())
	return cmd
}

type doctor struct {
	*cobra.Command
	failed bool
}

func (d *doctor) report(subject, finding string, err error) {
	verdict := "ok"
	if err != nil {
		verdict = "FAIL"
		finding = finding + err.Error()
		d.failed = true
	}
	const indent = "\n                    "
	d.Printf("%-5s %-13s %s\n", verdict, subject, strings.ReplaceAll(strings.Map(printable, finding), "\n", indent))
}

func (d *doctor) runtime(rt *onnx.Runtime) {
	version, path, err := rt.Load(d.Context())
	if err != nil {
		d.report("ONNX Runtime", "", err)
		return
	}
	d.report("ONNX Runtime", version+" at "+path, nil)
	switch works, err := rt.TryGPU(d.Context()); {
	case err != nil:
		d.report("GPU", "", err)
	case works:
		d.report("GPU", "the CUDA provider loads", nil)
	default:
		d.report("GPU", "there is no NVIDIA driver, so models run on the CPU", nil)
	}
}

func (d *doctor) remotes(config *configs.Config) {
	ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
	defer cancel()
	for _, pool := range remote.Status(ctx, config.Set) {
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

// brokers tries those that the flags or a Konduit config name.
func (d *doctor) brokers(s *streams, konduit *konduitfile.Server) {
	err := s.followKonduitsKafka(d.Flags(), konduit)
	err = cmp.Or(err, s.completeStreams(d.Flags()))
	if err != nil {
		d.report("brokers", "", err)
		return
	}
	if len(s.kafka.Brokers) > 0 {
		ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
		defer cancel()
		missing, err := s.kafka.Try(ctx)
		d.answers("Kafka", strings.Join(s.kafka.Brokers, ","), err)
		for _, topic := range missing {
			d.report("Kafka", "there is no topic "+topic+" yet: it is waited for, unless the brokers create it", nil)
		}
	}
	if s.mqttClient.Broker != "" {
		ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
		defer cancel()
		d.answers("MQTT", s.mqttClient.Broker, s.mqttClient.Try(ctx))
	}
}

func (d *doctor) answers(subject, address string, err error) {
	if err != nil {
		d.report(subject, address+": ", err)
	} else {
		d.report(subject, address+" answers", nil)
	}
}
