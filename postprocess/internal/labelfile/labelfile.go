// Package labelfile reads the names of a model's classes.
//
// Start with Read. A file's form is told from its content: JSON, a numbered list, a table, or a name on each line.
package labelfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

const maxLabelFile = 64 << 20

// label is a name as it was typed, even one that looks like a number or a boolean.
type label string

func (l *label) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(l))
	case '[', '{', 'n':
		return errors.New("a label must be a name")
	default:
		*l = label(data)
		return nil
	}
}

// Read returns the labels, by class, for the value of a labels key: a list, a mapping from index to name, or the name
// of a file. It returns nil if the key is left out.
func Read(ctx context.Context, site *dag.Site, value json.RawMessage) ([]string, error) {
	var ref string
	if value == nil {
		return nil, nil
	}
	if json.Unmarshal(value, &ref) != nil {
		return parseJSON(value)
	}
	path, err := site.Path(ctx, ref)
	if err != nil {
		return nil, err
	}
	labels, err := readFile(site, path, strings.ToLower(filepath.Ext(ref)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ref, err)
	}
	return labels, nil
}

// literalStart matches the start of a JSON mapping or of a Python literal, but not a list of characters whose first
// label is a brace.
var literalStart = regexp.MustCompile(`^\s*\{\s*("[^"]*"|'[^']*'|\d+)\s*:|^\s*\[\s*'[^']*'\s*,`)

func readFile(site *dag.Site, path, extension string) ([]string, error) {
	text, err := datafile.ReadText(path, maxLabelFile)
	if err != nil {
		return nil, err
	}
	if extension == ".json" {
		return parseJSON(text)
	}
	if datafile.IsList(text) || literalStart.Match(text) {
		site.Corrected("labels in JSON, once read as lines")
		return parseJSON(text)
	}
	if rows := numberedRows(string(text)); rows != nil {
		site.Corrected("numbered labels, once read with their numbers")
		return orderLabels(rows, 1, 0)
	}
	if found, ok := findTable(string(text), extension); ok {
		site.Corrected("labels in a table, once read as lines")
		return parseTable(text, found)
	}
	return parseLines(text)
}

func parseLines(data []byte) ([]string, error) {
	text := string(data)
	labels := strings.Split(strings.TrimRight(text, " \t\n"), "\n")
	for i, line := range labels {
		labels[i] = strings.TrimSpace(line)
		if labels[i] == "" {
			return nil, fmt.Errorf("line %d is empty, and each line names one class", i+1)
		}
	}
	return labels, nil
}

// parseJSON reads a list of names, a mapping from index to name, or a model's config.json.
func parseJSON(data []byte) (labels []string, err error) {
	var (
		list    []label
		byIndex map[string]label
		model   struct {
			Labels map[string]label `json:"id2label"`
		}
	)
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(any))); ok {
		return nil, fmt.Errorf("line %d: the JSON is not valid: %w",
			1+bytes.Count(data[:syntaxErr.Offset], []byte("\n")), syntaxErr)
	}
	if json.Unmarshal(data, &model) == nil && model.Labels != nil {
		byIndex = model.Labels
	} else if json.Unmarshal(data, &list) != nil && json.Unmarshal(data, &byIndex) != nil {
		return nil, errors.New("expected a list of names, or a mapping from index to name")
	}
	for i := range len(byIndex) {
		name, ok := byIndex[strconv.Itoa(i)]
		if !ok {
			return nil, fmt.Errorf("there are %d labels, and none has the index %d", len(byIndex), i)
		}
		list = append(list, name)
	}
	for _, name := range list {
		labels = append(labels, string(name))
	}
	if len(labels) == 0 {
		return nil, errors.New("there are no labels")
	}
	return labels, nil
}
