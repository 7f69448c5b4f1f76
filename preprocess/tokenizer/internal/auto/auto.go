// Package auto chooses a model's tokenizer class as AutoTokenizer of transformers 5 does.
package auto

import (
	"cmp"
	_ "embed"
	"path"
	"slices"
	"strings"
	"sync"
)

// Generic is the class that takes tokenizer.json as it is.
const Generic = "TokenizersBackend"

// Model is what the choice depends on. Any of it may be unknown.
type Model struct {
	// HubName is OWNER/NAME.
	HubName string
	// Type and Name are the model_type and model_name of config.json.
	Type, Name string
	// EncoderType is the model_type of the encoder in config.json.
	EncoderType string
	// Class is the tokenizer_class of tokenizer_config.json, or else of config.json.
	Class string
	// ByteLevel says that tokenizer.json has a component of that name.
	ByteLevel bool
}

// Class returns the name of the model's tokenizer class, or "" if nothing speaks for any.
func Class(m Model) string {
	t := loadTable()
	named := strings.TrimSuffix(m.Class, "Fast")
	usual := t.models[m.Type]
	overruled := t.overruled[m.Type] || t.overruled[m.Name]
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, strings.ToLower(m.HubName)) // the table's patterns are well formed
		return matched
	}
	class := cmp.Or(named, usual)
	switch {
	case slices.ContainsFunc(t.generic, matches):
		return Generic
	case named == "LlamaTokenizer" && m.ByteLevel && !overruled:
		return Generic
	case named == "" && m.Type == "encoder-decoder":
		class = t.models[m.EncoderType]
	case usual == Generic, usual != "" && overruled:
		class = usual
	}
	return cmp.Or(t.aliases[class], class)
}

// classes is written by generate.py, which needs transformers.
//
//go:embed classes.txt
var classes string

type table struct {
	aliases   map[string]string
	models    map[string]string
	overruled map[string]bool
	generic   []string
}

var loadTable = sync.OnceValue(func() *table {
	t := &table{
		aliases:   map[string]string{"PythonBackend": Generic},
		models:    map[string]string{},
		overruled: map[string]bool{},
	}
	for line := range strings.Lines(classes) {
		switch words := strings.Fields(line); words[0] {
		case "alias":
			t.aliases[words[1]] = words[2]
		case "model":
			t.models[words[1]] = words[2]
		case "overrule":
			t.overruled[words[1]] = true
		case "generic":
			t.generic = append(t.generic, words[1])
		}
	}
	return t
})
