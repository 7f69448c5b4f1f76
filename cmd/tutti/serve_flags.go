package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/certs"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/mqtt"
)

// settings are the flags of serve.
type settings struct {
	// An empty address leaves that port closed.
	http, grpc, metrics string

	limits                   *gateway.Limits
	bodyTimeout              time.Duration
	drainDelay, drainTimeout time.Duration
	watch                    bool
	watchEvery               time.Duration

	tls            certs.Files
	access         string
	allow, origins []string
	hosts          []string

	logFormat string
	logLevel  slog.Level

	repository configs.RepositoryOptions
	konduitSettings
	streamSettings
}

func serveFlags(cmd *cobra.Command) *settings {
	s := &settings{limits: limitFlags(cmd), watchEvery: 500 * time.Millisecond}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&s.limits.Rows, "max-rows", s.limits.Rows, "the most rows in a request")
	flags.IntVar(&s.limits.Requests, "max-requests", s.limits.Requests, "the most requests under way at once")
	flags.IntVar(&s.limits.ActiveRows, "max-active-rows", s.limits.ActiveRows, "the most rows of all requests under way")
	flags.IntVar(&s.limits.ActiveBytes, "max-active-bytes", s.limits.ActiveBytes,
		"the most bytes in the bodies of all requests under way (default as many as fit in --max-memory)")
	flags.DurationVar(&s.limits.Timeout, "timeout", s.limits.Timeout, "the longest that a request may take")
	flags.DurationVar(&s.bodyTimeout, "body-timeout", time.Minute, "the longest that an HTTP or MQTT request may take to arrive")

	flags.StringVar(&s.http, "http", "127.0.0.1:8000", "the address of the HTTP server")
	flags.StringVar(&s.grpc, "grpc", "127.0.0.1:8001", `the address of the gRPC server, or "" for none`)
	flags.StringVar(&s.metrics, "metrics", "", "another address for /metrics and the health routes, with no TLS or key")
	flags.BoolVar(&s.watch, "watch", false, "reload when the config or one of its files changes")
	flags.DurationVar(&s.drainDelay, "drain-delay", 0, "how long to go on answering, but unready, after SIGTERM")
	flags.DurationVar(&s.drainTimeout, "drain-timeout", 30*time.Second, "how long the requests under way then get to finish")

	flags.StringVar(&s.tls.Cert, "tls-cert", "", "a certificate chain in PEM, which turns TLS on")
	flags.StringVar(&s.tls.Key, "tls-key", "", "its private key")
	flags.StringVar(&s.tls.ClientCA, "tls-client-ca", "", "the authorities of which callers must show a certificate")
	flags.StringVar(&s.access, "access", "", "a file of API keys, token issuers and rate limits")
	flags.StringSliceVar(&s.allow, "allow", nil, "the rights of everyone: debug, admin or none (default none, and both with the token)")
	flags.StringSliceVar(&s.origins, "cors-origin", nil, "an origin whose pages may call, or *")
	flags.StringSliceVar(&s.hosts, "allow-host", nil, "a name that requests with no key may have as their Host, or *")
	cmd.MarkFlagsMutuallyExclusive("access", "allow")

	flags.StringVar(&s.mqtt, "mqtt", "", "the address of an MQTT server, which answers the topic T on T-out")
	flags.IntVar(&s.mqttServer.MaxConnections, "max-mqtt-connections", mqtt.DefaultMaxConnections,
		"the most clients of that server at once")
	s.addBrokerFlags(flags)

	flags.StringVar(&s.logFormat, "log-format", "text", "text or json")
	flags.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	flags.StringVar(&s.repository.Python, "python", "", pythonUsage)
	return s
}

// addHidden adds flags that the help leaves out.
func addHidden(flags, hidden *pflag.FlagSet) {
	hidden.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(hidden)
}

const pythonUsage = "the interpreter for a repository's Python models (default python3 on PATH)"

// check refuses flags that cannot work.
func (s *settings) check(flags *pflag.FlagSet) error {
	for _, name := range []string{"access", "tls-cert", "tls-key", "tls-client-ca"} {
		if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" { // an unset variable must not open the server
			return fmt.Errorf("--%s is empty: name a file, or leave the flag out", name)
		}
	}
	for _, host := range s.hosts {
		isName := host != "" && !strings.ContainsAny(host, ":/*")
		if !isName && host != gateway.AnyHost {
			return fmt.Errorf("--allow-host takes a name with no scheme or port, such as tutti.example, or * alone, not %q", host)
		}
	}
	switch {
	case s.http == "" && s.konduit == nil:
		return errors.New("--http needs an address")
	case s.bodyTimeout <= 0 || s.drainTimeout <= 0 || s.drainDelay < 0:
		return errors.New("--body-timeout and --drain-timeout must be above 0, and --drain-delay not below")
	case s.mqttServer.MaxConnections < 1:
		return errors.New("--max-mqtt-connections must be above 0")
	default:
		return checkLimits(s.limits)
	}
}

// limitFlags adds the limits that serve and run share.
func limitFlags(cmd *cobra.Command) *gateway.Limits {
	limits := gateway.DefaultLimits()
	cmd.Flags().IntVar(&limits.BodyBytes, "max-body-bytes", limits.BodyBytes, "the most bytes in a request, or in a record of a file")
	cmd.Flags().IntVar(&limits.TextBytes, "max-text-bytes", limits.TextBytes, "the most bytes in one text")
	cmd.Flags().Var((*byteSize)(&limits.Memory), "max-memory",
		"the memory that the process keeps within, such as 2GiB (default the container's limit, or the machine's memory)")
	return &limits
}

func checkLimits(l *gateway.Limits) error {
	if min(l.BodyBytes, l.TextBytes, l.Rows, l.Requests, l.ActiveRows) < 1 || l.ActiveBytes < 0 || l.Timeout <= 0 {
		return errors.New("--timeout and each --max flag must be above 0")
	}
	return nil
}
