package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// activations go by their names in config.json.
var activations = map[string]nn.Activation{
	"gelu":              nn.GELU,
	"gelu_new":          nn.TanhGELU,
	"gelu_fast":         nn.TanhGELU,
	"gelu_pytorch_tanh": nn.TanhGELU,
	"relu":              nn.ReLU,
	"silu":              nn.SiLU,
	"swish":             nn.SiLU,
	"tanh":              nn.Tanh,
}

// A configFile is a config.json whose family is not yet known.
type configFile struct {
	path string
	modelconfig.Common
	// values has all the file's keys.
	values map[string]any
}

func readConfigFile(path string) (configFile, error) {
	file := configFile{path: path}
	err := cmp.Or(file.decode(&file.Common), file.decode(&file.values))
	return file, err
}

// decode reads the file into config, whose fields keep their values where the file is silent.
func (f configFile) decode(config any) error { return modelconfig.Read(f.path, config) }

// A sizeLimit is the range of one key. The limits keep every product of sizes far from overflow, and every loop short.
type sizeLimit struct {
	key             string
	value, min, max int
}

func checkSizes(limits []sizeLimit) error {
	for _, size := range limits {
		if size.value < size.min || size.value > size.max {
			return fmt.Errorf("%s is %d, expected %d to %d", size.key, size.value, size.min, size.max)
		}
	}
	return nil
}

// identityOf returns a text that differs for configs that differ.
func identityOf(config any) string {
	text, _ := json.Marshal(config) // it came from JSON
	return string(text)
}

// listNames returns a table's keys for a message.
func listNames[T any](table map[string]T) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}
