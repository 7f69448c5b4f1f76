package steps

import (
	"cmp"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
)

// IdleKey is one that asks for another answer and does not get it. Konduit accepts those too, so they are only warned of.
type IdleKey struct {
	// Path leads from the step to the key.
	Path []string
	Why  string
}

// IdleKeys returns those of a step's config.
func IdleKeys(config dag.Config) (keys []IdleKey) {
	note := func(idle bool, why string, path ...string) {
		if idle {
			keys = append(keys, IdleKey{path, why})
		}
	}
	switch c := config.(type) {
	case *toArray:
		n := cmp.Or(c.Config.Normalization, &normalization{})
		note(len(n.Mean) > 0 && n.Type != "SUBTRACT_MEAN" && n.Type != "STANDARDIZE",
			"only the types SUBTRACT_MEAN and STANDARDIZE read it", "config", "normalization", "meanRgb")
		note(len(n.Std) > 0 && n.Type != "STANDARDIZE", "only the type STANDARDIZE reads it", "config", "normalization", "stdRgb")
		note(n.MaxValue != nil && *n.MaxValue != 255 && slices.Contains([]string{"NONE", "SUBTRACT_MEAN", "STANDARDIZE", "VGG_SUBTRACT_MEAN"}, n.Type),
			"the type "+n.Type+" does not read it", "config", "normalization", "maxValue")
	case *extract:
		note(c.ResizeW > 0 && c.ResizeH == 0, "give resizeH too", "resizeW")
		note(c.ResizeH > 0 && c.ResizeW == 0, "give resizeW too", "resizeH")
	case *cropGrid:
		note(c.Coordinates && c.BoxName == "", "boundingBoxName asks for the cells' boxes", "outputCoordinates")
	case *cropFixedGrid:
		return IdleKeys(&cropGrid{cropping: c.cropping})
	case *pythonConfig:
		s := &c.Script
		note(s.ReturnAllInputs, "name the inputs to return in ioOutputs", "pythonConfig", "returnAllInputs")
		note(s.SetupAndRun, "the script runs as a plain body, and importCode runs once before it", "pythonConfig", "setupAndRun")
		note(len(s.PythonOutputs) > len("{}") && len(s.Outputs) == 0, "the result holds what ioOutputs names", "pythonConfig", "pythonOutputs")
	}
	return keys
}
