package models

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// refuse returns the error of a step whose model cannot be read. If an export may run the model, it says how to make one.
func refuse(cause error, file configFile, options EncoderOptions) error {
	if _, ok := errors.AsType[modelconfig.UnimplementedError](cause); !ok {
		return fmt.Errorf("%s: %w", options.Name, cause)
	}
	own, _ := file.Head()
	conversion := modelconfig.Conversion{Model: options.Name, Values: file.values, Common: file.Common, For: cmp.Or(options.Head, own)}
	if !strings.Contains(options.Name, "://") { // a path in a config does not start from the working folder
		conversion.Model = filepath.Dir(file.path)
	}
	if conversion.For == modelconfig.Embedding && own != modelconfig.Embedding {
		conversion.Flags = []string{"--task", "embed"}
	}
	return fmt.Errorf("%s: %w. If the model has an ONNX file, tutti config --model writes the steps that run it. %s",
		options.Name, cause, conversion.ToONNX())
}
