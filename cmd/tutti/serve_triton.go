package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"
)

// ignoredFlags are the flags of tritonserver that change no answer, and mean nothing here.
var ignoredFlags = []string{
	"allow-gpu-metrics", "allow-cpu-metrics", "allow-sagemaker", "allow-vertex-ai", "backend-directory", "backend-config",
	"cache-directory", "repoagent-directory", "cuda-memory-pool-byte-size", "pinned-memory-pool-byte-size", "exit-on-error",
	"strict-readiness", "http-thread-count", "model-load-thread-count", "buffer-manager-thread-count", "metrics-interval-ms",
	"metrics-config", "log-info", "log-warning", "log-error", "id",
}

// tritonFlags are the flags of tritonserver that are not settings as they stand.
type tritonFlags struct {
	all *pflag.FlagSet // the command's

	repositories []string
	stores       []string
	strictConfig spelledBool
	pollSeconds  uint
	exitSeconds  uint
	verbose      string
}

func addTritonFlags(flags *pflag.FlagSet, s *settings) *tritonFlags {
	t := &tritonFlags{all: flags}
	flags.StringArrayVar(&t.repositories, "model-repository", nil, "tritonserver's name for CONFIG")
	flags.StringVar(&s.repository.ModelControl, "model-control-mode", "none",
		"none; on-demand, to load each model at its first request; or for a repository poll or explicit")
	flags.StringArrayVar(&s.repository.LoadModels, "load-model", nil, "a model to load at the start in explicit or on-demand mode, or *")
	flags.StringArrayVar(&s.repository.CacheConfig, "cache-config", nil,
		"a setting of a repository's response cache, such as local,size=1048576")
	flags.BoolVar(&s.repository.NoAutoComplete, "disable-auto-complete-config", false, "take each config.pbtxt as it is")

	// These have a spelling of ours, so the help leaves them out. Triton's booleans take their value as the next word.
	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, port := range []string{"http", "grpc", "metrics"} {
		hidden.String(port+"-address", "", "")
		hidden.Uint16(port+"-port", 0, "")
		hidden.Var(new(spelledBool), "allow-"+port, "")
	}
	hidden.Var(&t.strictConfig, "strict-model-config", "")
	hidden.StringArrayVar(&t.stores, "model-store", nil, "")
	hidden.UintVar(&t.pollSeconds, "repository-poll-secs", 0, "")
	hidden.UintVar(&t.exitSeconds, "exit-timeout-secs", 0, "")
	hidden.StringVar(&t.verbose, "log-verbose", "0", "")
	for _, name := range ignoredFlags {
		hidden.StringArray(name, nil, "")
	}
	addHidden(flags, hidden)
	return t
}

// apply changes the settings as the flags say, and returns the arguments with the repository among them.
func (t *tritonFlags) apply(s *settings, args []string) ([]string, error) {
	args = slices.Concat(args, t.repositories, t.stores)
	if len(args) > 1 {
		return nil, errors.New("tutti serves one config or one repository: link the models of several into one folder")
	}
	for _, name := range ignoredFlags {
		if t.all.Changed(name) {
			slog.Warn("this flag of tritonserver has no effect in tutti", "flag", "--"+name)
		}
	}

	if t.strictConfig {
		s.repository.NoAutoComplete = true
	}
	if s.repository.ModelControl == "poll" {
		s.watch = true
	}
	if t.pollSeconds > 0 {
		s.watchEvery = time.Duration(t.pollSeconds) * time.Second / 2 // a change counts once two polls have seen it
	}
	if t.exitSeconds > 0 {
		s.drainTimeout = time.Duration(t.exitSeconds) * time.Second
	}
	if t.verbose != "0" && t.verbose != "false" {
		s.logLevel = slog.LevelDebug
	}

	httpErr := tritonAddress(t.all, "http", &s.http, "127.0.0.1", "8000")
	grpcErr := tritonAddress(t.all, "grpc", &s.grpc, "127.0.0.1", "8001")
	metricsErr := tritonAddress(t.all, "metrics", &s.metrics, hostOf(s.http), "8002")
	return args, errors.Join(httpErr, grpcErr, metricsErr)
}

// addressGiven reports whether a flag, tutti's or tritonserver's, sets the address of a port.
func addressGiven(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) || flags.Changed(name+"-port") || flags.Changed(name+"-address")
}

// tritonAddress applies --NAME-address, --NAME-port and --allow-NAME to an address. Host and port are the defaults.
func tritonAddress(flags *pflag.FlagSet, name string, address *string, host, port string) error {
	hostFlag := flags.Lookup(name + "-address")
	portFlag := flags.Lookup(name + "-port")
	allow := flags.Lookup("allow-" + name)
	if hostFlag.Changed {
		host = hostFlag.Value.String()
	}
	if portFlag.Changed {
		port = portFlag.Value.String()
	}
	given := hostFlag.Changed || portFlag.Changed
	turnedOn := allow.Changed && *address == ""
	switch {
	case given && flags.Changed(name):
		return fmt.Errorf("give --%s, or --%[1]s-address and --%[1]s-port, but not both", name)
	case allow.Changed && allow.Value.String() == "false":
		*address = ""
	case given || turnedOn:
		*address = net.JoinHostPort(host, port)
	}
	return nil
}

// hostOf returns the host of an address, or loopback if it cannot be read.
func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return "127.0.0.1"
}

// spelledBool is a boolean flag that needs its value.
type spelledBool bool

func (b *spelledBool) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*b = spelledBool(value)
	return err
}

func (b *spelledBool) String() string { return strconv.FormatBool(bool(*b)) }

func (*spelledBool) Type() string { return "boolean" }
