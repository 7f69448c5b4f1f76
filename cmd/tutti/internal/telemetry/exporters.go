package telemetry

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// newExporters returns the exporters that the variables ask for, for the signal TRACES, METRICS or LOGS. An exporter
// that cannot be created is left out with a warning. create reads the variables, and makes one exporter.
func newExporters[T any](e *environment, signal string, create func() (T, error)) (exporters []T) {
	variable := "OTEL_" + signal + "_EXPORTER"
	names := splitList(os.Getenv(variable))
	if names == nil && e.hasEndpoint(signal) {
		names = []string{"otlp"}
	}
	for _, name := range names {
		// The standard's prometheus would open another port, for what /metrics has anyway.
		if name == "none" || name == "prometheus" {
			continue
		}
		if name == "otlp" && !e.chooseEndpoint(signal) {
			continue
		}
		e.set(variable, name)
		exporter, err := create()
		if err != nil {
			slog.Warn("a telemetry exporter is left out", "signal", strings.ToLower(signal), "exporter", name, "cause", err)
			continue
		}
		exporters = append(exporters, exporter)
	}
	return exporters
}

// hasEndpoint reports whether the user gave an endpoint for a signal, without which nothing is exported by default.
// By the standard, in contrast, a process with no variables sends everything to localhost.
func (e *environment) hasEndpoint(signal string) bool {
	if e.given(otlpPrefix+signal+"_ENDPOINT") != "" {
		return true
	}
	// Many collectors take no logs, and the console has them.
	return signal != "LOGS" && e.given(otlpPrefix+"ENDPOINT") != ""
}

// chooseEndpoint leaves only the endpoint of a signal set, and reports whether it can be used. There is no falling
// back from a bad one, since its headers and data were not meant for another address.
func (e *environment) chooseEndpoint(signal string) bool {
	name := otlpPrefix + signal + "_ENDPOINT"
	if e.given(name) == "" {
		e.set(name, "")
		name = otlpPrefix + "ENDPOINT"
	} else {
		e.set(otlpPrefix+"ENDPOINT", "")
	}
	e.clean(name, func(value string) (string, error) {
		if otlpSetting(signal, "PROTOCOL") == "grpc" {
			return grpcEndpoint(value, otlpSetting(signal, "INSECURE") == "true")
		}
		return httpEndpoint(value)
	})
	return e.given(name) == "" || os.Getenv(name) != ""
}

// otlpSetting returns a signal's own setting, or else that of all signals.
func otlpSetting(signal, key string) string {
	return cmp.Or(os.Getenv(otlpPrefix+signal+"_"+key), os.Getenv(otlpPrefix+key))
}

// httpEndpoint is the parser of an endpoint for OTLP over HTTP.
func httpEndpoint(value string) (string, error) {
	parsed, err := url.Parse(value)
	if err != nil || parsed.Host == "" || !slices.Contains([]string{"http", "https"}, parsed.Scheme) {
		return "", errors.New("nothing is sent to it: expected a URL that begins with http:// or https://")
	}
	return value, nil
}

// grpcEndpoint parses an endpoint for OTLP over gRPC. It takes a URL or, as the standard asks, HOST:PORT,
// and leaves gRPC's other forms, such as unix:PATH, to gRPC.
func grpcEndpoint(value string, insecure bool) (string, error) {
	if isHostAndPort(value) {
		scheme := "https://"
		if insecure {
			scheme = "http://"
		}
		value = scheme + value
	}
	if _, err := url.Parse(value); err != nil {
		return "", errors.New("nothing is sent to it: expected a URL, or HOST:PORT")
	}
	return value, nil
}

func isHostAndPort(value string) bool {
	host, port, err := net.SplitHostPort(value)
	if err != nil || strings.Contains(host, "/") {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}
