// Package examples holds the example configs.
package examples

import "embed"

// Default is the example that runs when no config is named.
const Default = "triage.yaml"

// Files has each example under its file's name.
//
//go:embed *.yaml
var Files embed.FS
