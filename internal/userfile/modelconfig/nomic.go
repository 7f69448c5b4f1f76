package modelconfig

import "cmp"

const (
	nomicType = "nomic_bert"
	// nomicTrainedLength is what transformers and the authors' code take where the file is silent.
	nomicTrainedLength = 2048
)

// nomicPositions are the keys beside max_position_embeddings that say how long NomicBERT's rows may be.
type nomicPositions struct {
	Longest int `json:"n_positions,omitempty"`
	// With either of these scalings, a text that is longer than in training changes the rotation of its whole batch.
	Trained       int      `json:"max_trained_positions,omitempty"`
	ScalingFactor float64  `json:"rotary_scaling_factor,omitempty"`
	Rotation      ropeType `json:"rope_parameters,omitzero"`
	OldRotation   ropeType `json:"rope_scaling,omitzero"`
}

type ropeType struct {
	Type    string `json:"rope_type"`
	OldType string `json:"type"`
}

// AdoptGPTPositions takes n_positions for a missing max_position_embeddings, as GPT-2's family means it.
func (c *Common) AdoptGPTPositions() {
	if c.MaxPositions == nil && c.Longest != 0 && c.ModelType != nomicType {
		c.MaxPositions = new(c.Longest)
	}
}

// mostNomicPositions returns the length up to which the rotation is fixed.
func (c Common) mostNomicPositions() int {
	n := c.nomicPositions
	usual := *cmp.Or(c.MaxPositions, new(nomicTrainedLength))
	most := max(n.Longest, usual)
	if cmp.Or(n.OldRotation.Type, n.OldRotation.OldType, n.Rotation.Type, n.Rotation.OldType) == "dynamic" {
		most = usual
	}
	if n.ScalingFactor != 0 {
		most = min(most, cmp.Or(n.Trained, nomicTrainedLength))
	}
	return most
}

// usualNomicPositions returns the length at which sentence-transformers cuts a row, unless its own files set one.
func (c Common) usualNomicPositions() int {
	most := c.mostNomicPositions()
	return min(*cmp.Or(c.MaxPositions, &most), most)
}
