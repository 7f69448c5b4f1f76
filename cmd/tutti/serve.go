package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/certs"
	"github.com/tutti-gateway/tutti/cmd/tutti/internal/telemetry"
	"github.com/tutti-gateway/tutti/cmd/tutti/internal/watch"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/residency"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/access"
	"github.com/tutti-gateway/tutti/internal/fetch/scratch"
)

func serveCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [CONFIG]",
		Short: "Serve a config's ensembles",
		Long: "Serves over HTTP and gRPC, and if asked Kafka and MQTT. " +
			"SIGHUP reloads the config, and the standard OTEL_* variables set the telemetry.",
		Args: cobra.MaximumNArgs(1),
	}
	s := serveFlags(cmd)
	triton := addTritonFlags(cmd.Flags(), s)
	konduit := addKonduitFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		logger, err := telemetry.NewLogger(os.Stderr, s.logFormat, &s.logLevel)
		if err != nil {
			return err
		}
		slog.SetDefault(logger)

		args, err = triton.apply(s, args)
		if err != nil {
			return err
		}
		defer exitAfterDrain(cmd.Context(), s.drainDelay+s.drainTimeout)()
		args, err = konduit.apply(cmd.Context(), s, args, kinds)
		if err != nil {
			return err
		}
		args = applySageMaker(cmd.Flags(), s, args, sageMakerModel)
		if err := s.check(cmd.Flags()); err != nil {
			return err
		}
		if err := s.completeStreams(cmd.Flags()); err != nil {
			return err
		}

		srv := &server{settings: s, args: args}
		return srv.run(cmd.Context(), kinds)
	}
	return cmd
}

// server is a running tutti serve.
type server struct {
	*settings
	args    []string
	service *gateway.Service
	guard   *access.Guard      // nil without --access
	models  *residency.Manager // nil unless models are loaded on demand
	token   string             // the admin token, if the server generated it
	watched watch.Files
}

// run opens the ports, loads the config, and serves until ctx ends.
func (s *server) run(ctx context.Context, kinds []dag.Kind) error {
	// Left alone, SIGHUP would end the process with requests under way.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	observer, err := telemetry.Start(ctx, buildVersion())
	if err != nil {
		return err
	}
	defer observer.Stop()
	tlsConfig, err := certs.Watch(ctx, s.tls)
	if err != nil {
		return err
	}

	scratch.Sweep(os.TempDir())

	// The ports open first, so that a taken one is found before a long download, and probes are answered during it.
	ports, err := listen(s.settings)
	defer ports.close()
	if err != nil {
		return err
	}
	s.service = gateway.New(*s.limits)
	defer s.service.Close()
	defer governMemory(s.service.Memory())()
	if s.repository.ModelControl == configs.OnDemand {
		s.models = residency.New(s.service.Memory())
		defer s.models.Close()
	}
	if err := s.guardService(ports.http); err != nil {
		return err
	}
	if s.guard != nil {
		defer s.guard.Close()
	}

	ports.serve(s.settings, tlsConfig, s.service, observer, s.reload)
	defer ports.drain(s.drainTimeout)
	err = s.loadFirstConfig(ctx, kinds)
	if ctx.Err() != nil {
		return nil // the server was told to stop, and has accepted nothing
	}
	if err != nil {
		return err
	}
	if err := checkMemory(s.service.Memory()); err != nil {
		return err
	}
	s.mqttServer.BodyTimeout = s.bodyTimeout
	if err := ports.serveStreams(ctx, &s.streamSettings, tlsConfig, s.service); err != nil {
		return err
	}

	slog.Info("ready", append(ports.describe(s.settings, tlsConfig != nil), "cores", cores)...)
	s.printConsoleLink(ports.http, tlsConfig != nil)
	return s.reloadUntilStopped(ctx, hangups, ports.failed)
}

func (s *server) loadFirstConfig(ctx context.Context, kinds []dag.Kind) error {
	s.watched.Accept(s.sources()...) // now, so that a change during a long load is not missed
	path, err := configPath(s.args)
	if err != nil {
		return err
	}
	config, err := configs.Load(ctx, path, configs.Options{
		Kinds:      kinds,
		Progress:   os.Stderr,
		Repository: s.repository,
		Text:       s.configText,
		Models:     s.models,
	})
	if err != nil {
		return err
	}
	if config.Konduit != nil && s.konduit == nil {
		return errors.Join(errors.New("a Konduit config cannot come from a pipe: give a file, or its text with --config"), config.Close())
	}
	for _, warning := range config.Warnings {
		slog.Warn(warning.String())
	}
	if s.watch {
		s.watched.Changed(append(s.sources(), config.Sources()...)...)
	}
	return s.service.Start(ctx, config)
}

// reloadUntilStopped reloads on SIGHUP and on changed files, until the server is told to stop or a port fails.
func (s *server) reloadUntilStopped(ctx context.Context, hangups <-chan os.Signal, failed <-chan error) error {
	defer context.AfterFunc(ctx, s.service.StartDraining)() // at once, also during a reload
	var polls <-chan time.Time
	if s.watch {
		polls = time.Tick(s.watchEvery)
		go s.watchBuckets(ctx)
	}
	for {
		select {
		case <-hangups:
			_ = s.reload(ctx) // which logs its error
		case <-polls:
			if s.watched.Changed(s.sources()...) {
				_ = s.reload(ctx)
			}
		case err := <-failed:
			return err
		case <-ctx.Done():
			s.service.StartDraining()
			slog.Info("stopping")
			time.Sleep(s.drainDelay)
			return nil
		}
	}
}

// reload reads the access file first, so that a key is withdrawn even if the config is broken.
func (s *server) reload(ctx context.Context) error {
	if s.guard == nil {
		return s.service.Reload(ctx)
	}
	return s.service.Reload(ctx, s.guard.Reload)
}

// sources returns the paths that --watch polls.
func (s *server) sources() []string {
	paths := slices.Clone(s.args)
	if s.guard != nil {
		paths = append(paths, s.guard.Sources()...)
	}
	if config := s.service.Config(); config != nil {
		paths = append(paths, config.Sources()...)
	}
	if s.service.Changes().Err != nil && len(s.args) > 0 {
		paths = append(paths, filepath.Dir(s.args[0])) // the refused config may name a file that has yet to come
	}
	return paths
}
