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
	var brokers streamSettings
	cmd := &cobra.Command{
		Use:   "doctor [CONFIG]",
		Short: "Try what a config needs: weights, ONNX Runtime, the GPU, other programs, servers and brokers",
		Long: "Prints a line for each, and exits with 1 if one that the config needs does not work. It downloads no weights.\n" +
			"To try a broker, give it the flags that serve gets.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d := &doctor{Command: cmd}
			return d.run(args, kinds, rt, &brokers)
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().String("python", "", pythonUsage)
	brokers.addBrokerFlags(cmd.Flags())
	return cmd
}

// doctor prints a line for each thing that it tries, and remembers whether any failed.
type doctor struct {
	*cobra.Command
	failed bool
}

func (d *doctor) run(args []string, kinds []dag.Kind, rt *onnx.Runtime, brokers *streamSettings) error {
	d.report("tutti", fmt.Sprintf("%s, on %d of %d cores", buildVersion(), cores, runtime.NumCPU()), nil)
	ctx, neededPrograms := needs.Collect(d.Context())
	d.SetContext(ctx)

	var konduit *konduitfile.Server
	config, loadErr := loadToCheck(d.Command, args, kinds)
	if loadErr != nil {
		d.report("config", "", loadErr)
	} else {
		d.report("config", "it compiles", nil)
		d.checkFiles(config)
		d.checkRemotes(config)
		d.checkCache(config)
		konduit = config.Konduit
		if config.Close() != nil {
			d.failed = true
		}
	}

	for _, program := range neededPrograms() {
		path, err := program.Try(ctx)
		d.report(program.Name, path, err)
	}
	d.checkBrokers(brokers, konduit)
	if loadErr != nil || rt.Needed() {
		d.checkRuntime(rt)
	}
	if d.failed {
		return errors.New("something that the config needs does not work")
	}
	return nil
}

// report prints the line of one subject. An error's text follows the finding.
func (d *doctor) report(subject, finding string, err error) {
	verdict := "ok"
	if err != nil {
		verdict = "FAIL"
		finding += err.Error()
		d.failed = true
	}
	const indent = "\n                    "
	d.Printf("%-5s %-13s %s\n", verdict, subject, strings.ReplaceAll(strings.Map(printable, finding), "\n", indent))
}

func (d *doctor) checkRuntime(rt *onnx.Runtime) {
	version, path, err := rt.Load(d.Context())
	if err != nil {
		d.report("ONNX Runtime", "", err)
		return
	}
	d.report("ONNX Runtime", version+" at "+path, nil)
	d.report("arithmetic", rt.Arithmetic(), nil)
	switch works, err := rt.TryGPU(d.Context()); {
	case err != nil:
		d.report("GPU", "", err)
	case works:
		d.report("GPU", "the CUDA provider loads", nil)
	default:
		d.report("GPU", "there is no NVIDIA driver, so models run on the CPU", nil)
	}
}

// checkRemotes tries the servers of each pool, and reports the ensembles that still wait for one.
func (d *doctor) checkRemotes(config *configs.Config) {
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
}

func (d *doctor) checkCache(config *configs.Config) {
	type pinger interface {
		Ping(context.Context) (string, error)
	}
	cache, ok := config.Section(dag.CacheSection).(pinger)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
	defer cancel()
	finding, err := cache.Ping(ctx)
	d.report("cache", finding, err)
}

// checkBrokers tries the brokers that the flags or a Konduit config name.
func (d *doctor) checkBrokers(s *streamSettings, konduit *konduitfile.Server) {
	err := s.applyKonduitKafka(d.Flags(), konduit)
	err = cmp.Or(err, s.completeStreams(d.Flags()))
	if err != nil {
		d.report("brokers", "", err)
		return
	}
	if len(s.kafka.Brokers) > 0 {
		ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
		defer cancel()
		missing, err := s.kafka.Try(ctx)
		d.reportReachable("Kafka", strings.Join(s.kafka.Brokers, ","), err)
		for _, topic := range missing {
			d.report("Kafka", "there is no topic "+topic+" yet: it is waited for, unless the brokers create it", nil)
		}
	}
	if s.mqttClient.Broker != "" {
		ctx, cancel := context.WithTimeout(d.Context(), answerTimeout)
		defer cancel()
		d.reportReachable("MQTT", s.mqttClient.Broker, s.mqttClient.Try(ctx))
	}
}

func (d *doctor) reportReachable(subject, address string, err error) {
	if err != nil {
		d.report(subject, address+": ", err)
	} else {
		d.report(subject, address+" answers", nil)
	}
}
