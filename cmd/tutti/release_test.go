package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/telemetry"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

var pin = flag.Bool("pin", false, "add what is new to testdata/release")

// expectPinned compares what tutti offers, a feature a line, with what has been released. It never removes a line.
func expectPinned(t *testing.T, name string, offered []string) {
	t.Helper()
	expectPinnedAmong(t, name, offered, offered)
}

// expectPinnedAmong is expectPinned where only a part of what is offered is to be promised.
func expectPinnedAmong(t *testing.T, name string, promised, offered []string) {
	t.Helper()
	path := filepath.Join("testdata", "release", name)
	text, err := os.ReadFile(path)
	if err != nil && !*pin {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(released, promised))))
	without := func(lines []string) string {
		rest := slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(lines, line) })
		return strings.Join(rest, "\n")
	}
	if gone := without(offered); gone != "" {
		t.Errorf("%s: these were released and are gone or changed, which breaks users' programs:\n%s", path, gone)
	}
	if *pin {
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if added := without(released); added != "" {
		t.Errorf("%s: these are new. If they may be promised for good, run make pin:\n%s", path, added)
	}
}

func TestReleasedFlags(t *testing.T) {
	var offered []string
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		offered = append(offered, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			offered = append(offered, fmt.Sprintf("%s --%s %s = %q", cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue))
			if f.Shorthand != "" {
				offered = append(offered, fmt.Sprintf("%s --%s is -%s", cmd.CommandPath(), f.Name, f.Shorthand))
			}
		})
		for _, below := range cmd.Commands() {
			visit(below)
		}
	}
	visit(rootCommand())
	expectPinned(t, "flags.txt", offered)
}

func TestReleasedRoutes(t *testing.T) {
	t.Setenv("OTEL_SDK_DISABLED", "true")
	seen, err := telemetry.Start(t.Context(), "test")
	if err != nil {
		t.Fatal(err)
	}
	service := gateway.New(gateway.DefaultLimits())
	defer service.Close()
	var offered []string
	for _, route := range httpDoors(new(settings), service, seen, nil).(*gin.Engine).Routes() {
		if !strings.HasPrefix(route.Path, "/console/") { // the page's own
			offered = append(offered, route.Path+" "+route.Method)
		}
	}
	for _, method := range pb.GRPCInferenceService_ServiceDesc.Methods {
		offered = append(offered, "grpc "+pb.GRPCInferenceService_ServiceDesc.ServiceName+"/"+method.MethodName)
	}
	for _, stream := range pb.GRPCInferenceService_ServiceDesc.Streams {
		offered = append(offered, "grpc "+pb.GRPCInferenceService_ServiceDesc.ServiceName+"/"+stream.StreamName)
	}
	expectPinned(t, "routes.txt", offered)
}

// The names of metrics and attributes are read from the source, since no one config makes them all appear.
func TestReleasedTelemetry(t *testing.T) {
	var offered []string
	name := regexp.MustCompile(`"((?:tutti\.[a-z_.]*|nv_[a-z_]*)[a-z])"`)
	root := os.DirFS(testenv.Root())
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (path == "e2e" || path != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, path)
		for _, found := range name.FindAllSubmatch(source, -1) {
			offered = append(offered, string(found[1]))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	expectPinned(t, "telemetry.txt", slices.DeleteFunc(offered, func(name string) bool { return name == "tutti.yaml" }))
}

func TestReleasedSchema(t *testing.T) {
	var text bytes.Buffer
	cmd := rootCommand()
	cmd.SetOut(&text)
	cmd.SetArgs([]string{"schema"})
	var schema map[string]any
	if err := cmd.Execute(); err != nil {
		t.Fatal(err)
	} else if err := json.Unmarshal(text.Bytes(), &schema); err != nil {
		t.Fatal(err)
	}
	delete(at(schema, "definitions", "rebound"), "allOf") // the kinds again
	expectPinned(t, "schema.txt", rules("config", schema))
}

func at(schema map[string]any, keys ...string) map[string]any {
	for _, key := range keys {
		schema, _ = schema[key].(map[string]any)
	}
	return schema
}

// rules flattens a schema to a line for each form of each key. A key says itself that it is required, so that
// making it so changes a released line.
func rules(path string, node any, limits ...string) (lines []string) {
	schema, _ := node.(map[string]any)
	required, _ := schema["required"].([]any)
	for _, key := range slices.Sorted(maps.Keys(schema)) {
		list, _ := schema[key].([]any)
		switch key {
		case "title", "description", "markdownDescription", "$schema", "required":
		case "properties", "definitions":
			lines = append(lines, propertyRules(path, at(schema, key), required)...)
		case "additionalProperties", "items":
			lines = append(lines, rules(path+".*", schema[key])...)
		case "allOf":
			lines = append(lines, kindRules(path, list)...)
		case "anyOf":
			for _, form := range list {
				lines = append(lines, rules(path, form)...)
			}
		case "enum":
			for _, value := range list {
				lines = append(lines, fmt.Sprintf("%s may be %v", path, value))
			}
		default:
			if schema[key] != "#/definitions/variable" {
				limits = append(limits, fmt.Sprintf("%s=%v", key, schema[key]))
			}
		}
	}
	if len(limits) > 0 || len(lines) == 0 && isDefinedHere(schema) {
		lines = append(lines, strings.Join(append([]string{path}, limits...), " "))
	}
	return lines
}

// isDefinedHere reports whether a schema says something, and is no reference to another.
func isDefinedHere(schema map[string]any) bool { return len(schema) > 0 && schema["$ref"] == nil }

func propertyRules(path string, properties map[string]any, required []any) (lines []string) {
	for name, below := range properties {
		var limits []string
		if slices.Contains(required, any(name)) {
			limits = []string{"required"}
		}
		lines = append(lines, rules(path+"."+name, below, limits...)...)
	}
	return lines
}

// kindRules flattens the conditions that give each kind its keys.
func kindRules(path string, conditions []any) (lines []string) {
	for _, condition := range conditions {
		rule := condition.(map[string]any)
		kind := at(rule, "if", "properties", "kind")["const"]
		lines = append(lines, rules(fmt.Sprintf("%s(%v)", path, kind), rule["then"])...)
	}
	return lines
}
