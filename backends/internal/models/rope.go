package models

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A rope describes rotary positions, as rope_parameters does in transformers 5, and rope_scaling in transformers 4.
type rope struct {
	Type    string  `json:"rope_type"`
	OldType string  `json:"type,omitempty"`
	Theta   float64 `json:"rope_theta"`

	// Factor is how many times longer than in training a text may be.
	Factor         float64 `json:"factor,omitempty"`
	TrainedLength  float64 `json:"original_max_position_embeddings,omitempty"`
	LowFrequency   float64 `json:"low_freq_factor,omitempty"`
	HighFrequency  float64 `json:"high_freq_factor,omitempty"`
	FastTurns      float64 `json:"beta_fast,omitempty"`
	SlowTurns      float64 `json:"beta_slow,omitempty"`
	AttentionScale float64 `json:"attention_factor,omitempty"`
}

var ropeKeys = modelconfig.Keys{
	Followed: []string{
		"rope_type", "type", "rope_theta", "factor", "original_max_position_embeddings",
		"low_freq_factor", "high_freq_factor", "beta_fast", "beta_slow", "attention_factor",
	},
	Fixed: map[string]string{"partial_rotary_factor": "1", "truncate": "true"},
}

// ropeScalings go by rope_type. Each returns the share of a pair's frequency that is divided by the factor.
var ropeScalings = map[string]func(r rope, pair, pairs int) float32{
	"default": func(rope, int, int) float32 { return 0 },
	"dynamic": func(rope, int, int) float32 { return 0 }, // which changes only texts past max_position_embeddings
	"linear":  func(rope, int, int) float32 { return 1 },
	"llama3":  rope.llama3Share,
	"yarn":    rope.yarnShare,
}

// checkRopeKeys refuses an unknown key in rope_scaling or rope_parameters. The latter may have an object for each type of layer.
func checkRopeKeys(values map[string]any) error {
	for _, key := range []string{"rope_parameters", "rope_scaling"} {
		object, _ := values[key].(map[string]any) // decoding the file reports another type
		objects := []map[string]any{maps.Clone(object)}
		for _, layerType := range []string{globalLayer, localLayer} {
			nested, _ := object[layerType].(map[string]any)
			objects = append(objects, nested)
			delete(objects[0], layerType)
		}
		for _, object := range objects {
			if err := ropeKeys.Check(key+" in "+modelconfig.File, object); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRopesByLayerType is checkRopeKeys for a family with a rope for each type of layer. It also refuses what
// transformers 4 and 5 read differently there.
func checkRopesByLayerType(values map[string]any) error {
	scaling, _ := values["rope_scaling"].(map[string]any)
	switch {
	case len(scaling) > 0 && values["rope_parameters"] != nil:
		return fmt.Errorf("%s sets both rope_scaling and rope_parameters: remove one", modelconfig.File)
	case len(scaling) > 0 && scaling["rope_type"] == nil:
		return fmt.Errorf("rope_scaling in %s has no rope_type, without which transformers 5 ignores it: add that key", modelconfig.File)
	}
	return checkRopeKeys(values)
}

// withDefaults returns r with the values that transformers takes where it is silent.
func (r rope) withDefaults(theta float64, positions int) rope {
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	r.Theta = cmp.Or(r.Theta, theta)
	r.TrainedLength = cmp.Or(r.TrainedLength, float64(positions))
	if r.Type == "yarn" {
		r.Factor = cmp.Or(r.Factor, float64(positions)/r.TrainedLength)
		r.FastTurns = cmp.Or(r.FastTurns, 32)
		r.SlowTurns = cmp.Or(r.SlowTurns, 1)
	}
	return r
}

// check refuses a rope, with its defaults, that cannot turn heads of that size.
func (r rope) check(headSize int) error {
	_, implemented := ropeScalings[r.Type]
	switch {
	case !implemented:
		return modelconfig.Unimplementedf("rope_type is %.40q, and only %s are implemented", r.Type, listNames(ropeScalings))
	case r.Theta <= 1:
		return fmt.Errorf("rope_theta is %v, expected a number above 1", r.Theta)
	case headSize%2 != 0:
		return fmt.Errorf("a head has %d numbers, and rotating them needs an even count", headSize)
	case r.Type != "default" && r.Factor <= 0:
		return fmt.Errorf("the factor of the rope_type %s is %v, expected a number above 0", r.Type, r.Factor)
	case r.Type == "llama3" && (r.LowFrequency <= 0 || r.HighFrequency <= r.LowFrequency):
		return fmt.Errorf("low_freq_factor is %v and high_freq_factor %v, expected rising numbers above 0", r.LowFrequency, r.HighFrequency)
	case slices.Min([]float64{r.TrainedLength, r.FastTurns, r.SlowTurns, r.AttentionScale}) < 0:
		return fmt.Errorf("the rope_type %s has a setting below 0", r.Type)
	}
	return nil
}

// rotary returns the rotation of a checked rope. The roundings are PyTorch's.
func (r rope) rotary(headSize int) *nn.Rotary {
	rotary := &nn.Rotary{Frequencies: make([]float32, headSize/2), Gain: 1}
	for pair := range rotary.Frequencies {
		frequency := r.frequency(pair, headSize/2)
		if share := ropeScalings[r.Type](r, pair, headSize/2); share > 0 {
			frequency = float32(share*frequency)/float32(r.Factor) + float32((1-share)*frequency)
		}
		rotary.Frequencies[pair] = frequency
	}
	if r.Type == "yarn" {
		rotary.Gain = float32(cmp.Or(r.AttentionScale, 1+0.1*math.Log(max(1, r.Factor))))
	}
	return rotary
}

// frequency returns the angle of one position for a pair of channels, before any scaling.
func (r rope) frequency(pair, pairs int) float32 {
	return 1 / float32(math.Pow(r.Theta, float64(float32(pair)/float32(pairs))))
}

// llama3Share slows the pairs that made few turns over the trained length, and blends those between the two limits.
func (r rope) llama3Share(pair, pairs int) float32 {
	turns := r.TrainedLength * float64(r.frequency(pair, pairs)) / (2 * math.Pi)
	return float32(1 - min(max((turns-r.LowFrequency)/(r.HighFrequency-r.LowFrequency), 0), 1))
}

// yarnShare does the same, but blends by a pair's number.
func (r rope) yarnShare(pair, pairs int) float32 {
	pairWith := func(turns float64) float64 {
		return float64(pairs) * math.Log(r.TrainedLength/(2*math.Pi*turns)) / math.Log(r.Theta)
	}
	first := max(math.Floor(pairWith(r.FastTurns)), 0)
	last := min(math.Ceil(pairWith(r.SlowTurns)), float64(2*pairs-1))
	return float32(min(max((float64(pair)-first)/cmp.Or(last-first, 0.001), 0), 1))
}
