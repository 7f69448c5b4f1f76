package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// ignoredFlags are those of tritonserver that change no answer, and mean nothing here.
var ignoredFlags = []string{
	"allow-gpu-metrics", "allow-cpu-metrics", "allow-sagemaker", "allow-vertex-ai", "backend-directory", "backend-config",
	"cache-directory", "repoagent-directory", "cuda-memory-pool-byte-size", "pinned-memory-pool-byte-size", "exit-on-error",
	"strict-readiness", "http-thread-count", "model-load-thread-count", "buffer-manager-thread-count", "metrics-interval-ms",
	"metrics-config", "log-info", "log-warning", "log-error", "id",
}

// tritonFlags adds tritonserver's own flags. The function that it returns applies them, and returns the arguments with
// the repository among them.
func tritonFlags(cmd *cobra.Command, s *settings) func(args []string) ([]string, error) {
	flags := cmd.Flags()
	repositories := flags.StringArray("model-repository", nil, "tritonserver's name for CONFIG")
	flags.StringVar(&s.repository.ModelControl, "model-control-mode", "none", "for a repository: none, poll or explicit")
	flags.StringArrayVar(&s.repository.LoadModels, "load-model", nil, "a model to load at the start in explicit mode, or *")
	flags.StringArrayVar(&s.repository.CacheConfig, "cache-config", nil, "a setting of a repository's response cache, such as local,size=1048576")
	flags.BoolVar(&s.repository.NoAutoComplete, "disable-auto-complete-config", false, "take each config.pbtxt as it is")

	// These have a spelling of ours, so the help leaves them out. Triton's booleans take their value as the next word.
	other := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, port := range []string{"http", "grpc", "metrics"} {
		other.String(port+"-address", "", "")
		other.Uint16(port+"-port", 0, "")
		other.Var(new(spelledBool), "allow-"+port, "")
	}
	strict := new(spelledBool)
	other.Var(strict, "strict-model-config", "")
	stores := other.StringArray("model-store", nil, "")
	poll := other.Uint("repository-poll-secs", 0, "")
	exit := other.Uint("exit-timeout-secs", 0, "")
	verbose := other.String("log-verbose", "0", "")
	for _, name := range ignoredFlags {
		other.StringArray(name, nil, "")
	}
	other.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(other)

	return func(args []string) ([]string, error) {
		args = append(append(args, *repositories...), *stores...)
		if len(args) > 1 {
			return nil, errors.New("tutti serves one config or one repository: link the models of several into one folder")
		}
		for _, name := range ignoredFlags {
			if flags.Changed(name) {
				slog.Warn("this flag of tritonserver has no effect in tutti", "flag", "--"+name)
			}
		}
		s.repository.NoAutoComplete = s.repository.NoAutoComplete || bool(*strict)
		s.watch = s.watch || s.repository.ModelControl == "poll"
		if *poll > 0 {
			s.watchEvery = time.Duration(*poll) * time.Second / 2 // a change takes two looks
		}
		if *exit > 0 {
			s.drainTimeout = time.Duration(*exit) * time.Second
		}
		if *verbose != "0" && *verbose != "false" {
			s.logLevel = slog.LevelDebug
		}
		return args, errors.Join(tritonAddress(flags, "http", &s.http, "127.0.0.1", "8000"), tritonAddress(flags, "grpc", &s.grpc, "127.0.0.1", "8001"),
			tritonAddress(flags, "metrics", &s.metrics, hostOf(s.http), "8002"))
	}
}

// tritonAddress applies --NAME-address, --NAME-port and --allow-NAME.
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
	switch given := hostFlag.Changed || portFlag.Changed; {
	case given && flags.Changed(name):
		return fmt.Errorf("give --%s, or --%[1]s-address and --%[1]s-port, but not both", name)
	case allow.Changed && allow.Value.String() == "false":
		*address = ""
	case given || allow.Changed && *address == "":
		*address = net.JoinHostPort(host, port)
	}
	return nil
}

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
