package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/kserve"
	"github.com/tutti-gateway/tutti/gateway/rest"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	drainTimeout  = 30 * time.Second
)

func serveCommand(kinds []dag.Kind) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [CONFIG]",
		Short: "Serve a config's ensembles",
		Args:  cobra.MaximumNArgs(1),
	}
	address := cmd.Flags().String("http", "127.0.0.1:8000", "the address of the HTTP server")
	grpcAddress := cmd.Flags().String("grpc", "127.0.0.1:8001", "the address of the gRPC server")
	limits := limitFlags(cmd)
	cmd.Flags().IntVar(&limits.Rows, "max-rows", limits.Rows, "the most rows in a request")
	cmd.Flags().IntVar(&limits.Requests, "max-requests", limits.Requests, "the most requests under way at once")
	cmd.Flags().DurationVar(&limits.Timeout, "timeout", limits.Timeout, "the longest that a request may take")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := checkLimits(limits); err != nil {
			return err
		}
		// The ports open first, so that a taken one is found before a long download, and probes are answered during it.
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("%w: choose another address with --http", err)
		}
		grpcListener, err := net.Listen("tcp", *grpcAddress)
		if err != nil {
			_ = listener.Close()
			return fmt.Errorf("%w: choose another address with --grpc", err)
		}
		service := gateway.New(*limits)
		router, grpcServer := rest.New(service), kserve.NewGRPCServer(service)
		kserve.AddRoutes(router, service)
		server := &http.Server{
			Handler: router, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
			// A caller who sends or reads slowly holds a place among the requests under way, so it must end.
			ReadTimeout: limits.Timeout + headerTimeout, WriteTimeout: 2*limits.Timeout + headerTimeout,
		}
		// Left alone, SIGHUP would end the process with requests under way.
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		failed := make(chan error, 2)
		go func() { failed <- server.Serve(listener) }()
		go func() { failed <- grpcServer.Serve(grpcListener) }()
		defer service.Close()
		defer func() { err = errors.Join(err, drain(server, grpcServer)) }()
		config, err := load(cmd, args, kinds, false)
		if err != nil {
			return err
		}
		if err := service.Start(cmd.Context(), config); err != nil {
			return err
		}
		slog.Info("ready", "url", "http://"+listener.Addr().String()+"/predict", "grpc", grpcListener.Addr().String(), "cores", runtime.GOMAXPROCS(0))
		for {
			select {
			case <-hangups:
				_ = service.Reload(cmd.Context()) // which logs its error
			case <-cmd.Context().Done():
				return nil
			case err := <-failed:
				return err
			}
		}
	}
	return cmd
}

// drain lets the requests under way finish, for a while.
func drain(server *http.Server, grpcServer *kserve.GRPCServer) error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	defer draining.Wait()
	draining.Go(func() { grpcServer.Shutdown(ctx) })
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}

// limitFlags adds the limits that serve and run share.
func limitFlags(cmd *cobra.Command) *gateway.Limits {
	limits := gateway.DefaultLimits()
	cmd.Flags().IntVar(&limits.BodyBytes, "max-body-bytes", limits.BodyBytes, "the most bytes in a request, or in a record of a file")
	cmd.Flags().IntVar(&limits.TextBytes, "max-text-bytes", limits.TextBytes, "the most bytes in one text")
	return &limits
}

func checkLimits(l *gateway.Limits) error {
	if min(l.BodyBytes, l.TextBytes, l.Rows, l.Requests) < 1 || l.Timeout <= 0 {
		return errors.New("--timeout and each --max flag must be above 0")
	}
	return nil
}
