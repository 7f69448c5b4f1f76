package telemetry

import (
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
)

// environment shows the SDK only values that it can use, and warns of the others.
//
// The standard says that such a value gets a warning and is ignored. The Go SDK instead fails on some, is silent on
// others, and reads them all from the process's environment. So the variables are changed while the SDK is set up,
// and restored afterwards for the programs that tutti starts.
type environment struct {
	// original has the variables that were changed, with nil for one that was unset.
	original map[string]*string
	warned   map[string]bool
}

// cleanEnvironment changes each variable to a value that the SDK can use. The caller must call restore.
func cleanEnvironment() *environment {
	e := &environment{original: map[string]*string{}, warned: map[string]bool{}}
	parserOf := parsers()
	for _, name := range slices.Sorted(maps.Keys(parserOf)) {
		e.clean(name, parserOf[name])
	}
	if strings.HasSuffix(os.Getenv("OTEL_TRACES_SAMPLER"), "traceidratio") {
		e.clean("OTEL_TRACES_SAMPLER_ARG", ratio)
	}
	return e
}

// clean sets a variable to the usable part of the user's value, and warns of the rest.
func (e *environment) clean(name string, parse parser) {
	value := e.given(name)
	if value != "" {
		usable, err := parse(value)
		e.warn(name, err)
		value = usable
	}
	e.set(name, value)
}

// given returns the value that the user gave a variable, whatever has been set since.
func (e *environment) given(name string) string {
	original, changed := e.original[name]
	switch {
	case !changed:
		return strings.TrimSpace(os.Getenv(name))
	case original == nil:
		return ""
	default:
		return strings.TrimSpace(*original)
	}
}

// set changes a variable. An empty value unsets it.
func (e *environment) set(name, value string) {
	if _, changed := e.original[name]; !changed {
		e.original[name] = nil
		if original, ok := os.LookupEnv(name); ok {
			e.original[name] = &original
		}
	}
	// These fail only for a NUL, which no value from the environment has.
	if value == "" {
		_ = os.Unsetenv(name)
	} else {
		_ = os.Setenv(name, value)
	}
}

// restore undoes every change.
func (e *environment) restore() {
	for name, original := range e.original {
		if original == nil {
			_ = os.Unsetenv(name)
		} else {
			_ = os.Setenv(name, *original)
		}
	}
}

// warn logs an error, if there is one, once for each variable.
func (e *environment) warn(name string, err error) {
	if err != nil && !e.warned[name] {
		e.warned[name] = true
		slog.Warn("a telemetry variable cannot be used as it is", "variable", name, "cause", err)
	}
}
