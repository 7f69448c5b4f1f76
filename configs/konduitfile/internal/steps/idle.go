package steps

import (
	"github.com/tutti-gateway/tutti/dag"
)

// IdleKey is a key of a step's config that has no effect, though it seems to ask for another answer.
// Konduit accepts such keys too, so they only get a warning.
type IdleKey struct {
	// Path leads from the step to the key.
	Path []string
	Why  string
}

// IdleKeys returns the keys of a step's config that have no effect.
func IdleKeys(config dag.Config) []IdleKey {
	var keys idleKeys
	switch c := config.(type) {
	case *toArray:
		if c.Config.Normalization != nil {
			keys.addNormalization(c.Config.Normalization)
		}
	case *extract:
		keys.addIf(c.ResizeW > 0 && c.ResizeH == 0, "give resizeH too", "resizeW")
		keys.addIf(c.ResizeH > 0 && c.ResizeW == 0, "give resizeW too", "resizeH")
	case *cropGrid:
		keys.addCropping(&c.cropping)
	case *cropFixedGrid:
		keys.addCropping(&c.cropping)
	case *pythonConfig:
		keys.addScript(&c.Script)
	}
	return keys
}

type idleKeys []IdleKey

func (k *idleKeys) addIf(idle bool, why string, path ...string) {
	if idle {
		*k = append(*k, IdleKey{Path: path, Why: why})
	}
}

func (k *idleKeys) addNormalization(n *normalization) {
	readsStd := n.Type == "STANDARDIZE"
	readsMean := readsStd || n.Type == "SUBTRACT_MEAN"
	ignoresMax := readsMean || n.Type == "NONE" || n.Type == "VGG_SUBTRACT_MEAN"
	setsMax := n.MaxValue != nil && *n.MaxValue != 255

	k.addIf(len(n.Mean) > 0 && !readsMean, "only the types SUBTRACT_MEAN and STANDARDIZE read it", "config", "normalization", "meanRgb")
	k.addIf(len(n.Std) > 0 && !readsStd, "only the type STANDARDIZE reads it", "config", "normalization", "stdRgb")
	k.addIf(setsMax && ignoresMax, "the type "+n.Type+" does not read it", "config", "normalization", "maxValue")
}

func (k *idleKeys) addCropping(c *cropping) {
	k.addIf(c.Coordinates && c.BoxName == "", "boundingBoxName asks for the cells' boxes", "outputCoordinates")
}

func (k *idleKeys) addScript(s *script) {
	onlyOldOutputs := len(s.PythonOutputs) > len("{}") && len(s.Outputs) == 0

	k.addIf(s.ReturnAllInputs, "name the inputs to return in ioOutputs", "pythonConfig", "returnAllInputs")
	k.addIf(s.SetupAndRun, "the script runs as a plain body, and importCode runs once before it", "pythonConfig", "setupAndRun")
	k.addIf(onlyOldOutputs, "the result holds what ioOutputs names", "pythonConfig", "pythonOutputs")
}
