package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/rowfile"
	"github.com/tutti-gateway/tutti/dag"
)

// addCompletions tells the shell the values of flags and arguments. It reads no config, since that may download files.
func addCompletions(root *cobra.Command, kinds []dag.Kind) {
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.Name)
	}
	choicesByFlag := map[string][]string{ // the key is a command and its flag
		"run format":               rowfile.Formats,
		"bench format":             rowfile.Formats,
		"graph format":             {"text", "dot", "mermaid", "svg"},
		"serve log-format":         {"text", "json"},
		"serve log-level":          {"debug", "info", "warn", "error"},
		"serve allow":              {"debug", "admin", "none"},
		"serve model-control-mode": {"none", "poll", "explicit", "on-demand"},
		"config pipeline":          names,
	}
	for key, choices := range choicesByFlag {
		name, flag, _ := strings.Cut(key, " ")
		cmd, _, _ := root.Find([]string{name})
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	}
	cmd, _, _ := root.Find([]string{"kinds"})
	cmd.ValidArgs = names
}
