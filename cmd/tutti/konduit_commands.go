package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// konduitSpellings are, by command, the flags that Konduit spells with one dash and several letters.
var konduitSpellings = map[string]map[string]string{
	"config": {"-pr": "--protocol"},
	"serve":  {"-id": "--serving-id", "-cp": "--classpath", "-jo": "--java-opts", "-ad": "--addDep", "-rwm": "--runWithManifest"},
}

// respellKonduit replaces the konduitSpellings in a command line with long names, since pflag would read each letter as a flag.
func respellKonduit(args []string) []string {
	args = slices.Clone(args)
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		name, _, _ := strings.Cut(args[i], "=")
		if long := konduitSpellings[args[0]][name]; long != "" {
			args[i] = long + args[i][len(name):]
		}
		// Konduit's serve takes -h for the host.
		hasValue := i+1 < len(args) && !strings.HasPrefix(args[i+1], "-")
		if args[0] == "serve" && args[i] == "-h" && hasValue && slices.ContainsFunc(args, isConfigFlag) {
			args[i] = "--host"
		}
	}
	return args
}

func isConfigFlag(arg string) bool {
	short := strings.HasPrefix(arg, "-c") && arg != "-cp"
	return short || arg == "--config" || strings.HasPrefix(arg, "--config=")
}

const inBackground = "tutti serve stays in the foreground: run it under systemd, Docker or Kubernetes, or end the line with &"

// absentKonduitCommands returns the commands of Konduit that tutti lacks. Each fails, and says what to use instead.
func absentKonduitCommands() (commands []*cobra.Command) {
	alternatives := map[string]string{
		"list":        inBackground + ", and ask that what runs",
		"stop":        "send the server SIGTERM, and it finishes the requests under way",
		"logs":        "the server logs to standard error, which systemd, Docker or a redirection keeps",
		"inspect":     `the server's log line "ready" has its address, and tutti graph CONFIG shows the pipeline`,
		"predict":     "post to /predict with curl, or answer Data JSON with no server: tutti run CONFIG --input FILE",
		"metrics":     "get /metrics with curl",
		"build":       "tutti is one binary that has every step, though some need Python, a JDK or ffmpeg installed",
		"profile":     "there are no build profiles, since tutti is one binary that has every step",
		"pythonpaths": "name the interpreter in the PYTHON step's pythonConfig, or put it first on PATH",
	}
	for name, instead := range alternatives {
		commands = append(commands, &cobra.Command{
			Use:                name,
			Hidden:             true,
			DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return fmt.Errorf("Konduit's command %s is left out: %s", name, instead) //nolint:staticcheck // it starts with a name
			},
		})
	}
	return commands
}
