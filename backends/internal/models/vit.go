package models

import (
	"encoding/json"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

var vitFamily = encoderFamily{
	title:  "ViT",
	class:  "ViT",
	prefix: "vit.",
	keys: bertKeys.With(modelconfig.Keys{
		Followed: []string{"image_size", "patch_size", "num_channels", "qkv_bias"},
		Harmless: []string{"encoder_stride"}, // of the head for masked images
	}),
	activationKeys: []string{"hidden_act"},
	read: func(file configFile) (encoderNetwork, error) {
		v := &vit{encoderConfig: usualEncoder, Size: sides{224, 224}, Patch: sides{16, 16}, Channels: 3, QKVBias: true}
		err := file.decode(v)
		v.image = &nn.Image{Channels: v.Channels, Size: v.Size, Patch: v.Patch}
		return v, err
	},
}

// vit is the Vision Transformer, whose tokens are the patches of an image.
type vit struct {
	encoderConfig
	Size     sides `json:"image_size"`
	Patch    sides `json:"patch_size"`
	Channels int   `json:"num_channels"`
	QKVBias  bool  `json:"qkv_bias"`
}

func (v *vit) Encode(root nn.Module) nn.Value {
	names := nn.PatchNames{Projection: "patch_embeddings.projection", ClassToken: "cls_token", Positions: "position_embeddings"}
	x := nn.NewResidual(root.Sub("embeddings").EmbedPatches(names, v.Width))
	attention := root.SelfAttention(v.attention())

	for i := range v.Layers {
		layer := root.Sub("encoder.layer.%d", i)

		normed := x.Norm(v.layerNorm(layer, "layernorm_before"))
		qkv := layer.Sub("attention.attention").WithBiases(v.QKVBias).Linear(v.Width, v.Width, "query", "key", "value")
		x.Add(attention.Forward(i, normed, qkv, layer.Linear(v.Width, v.Width, "attention.output.dense")))

		normed = x.Norm(v.layerNorm(layer, "layernorm_after"))
		feedForward := nn.FeedForward{
			Up:         layer.Linear(v.Width, v.InnerWidth, "intermediate.dense"),
			Activation: activations[v.Activation],
			Down:       layer.Linear(v.InnerWidth, v.Width, "output.dense"),
		}
		x.Add(feedForward.Forward(normed))
	}
	return x.Norm(v.layerNorm(root, "layernorm"))
}

func (v *vit) Classify(root nn.Module, x nn.Value) nn.Value {
	return root.Linear(v.Width, v.labels, "classifier").Forward(x)
}

// check refuses sizes that make no patches.
func (v *vit) check() error {
	const maxSide = 1 << 12
	for axis, size := range v.Size {
		if patch := v.Patch[axis]; patch < 1 || patch > size || size > maxSide {
			return fmt.Errorf("image_size is %v and patch_size is %v, expected a patch within an image of at most %d",
				v.Size, v.Patch, maxSide)
		}
	}
	return checkSizes([]sizeLimit{{"num_channels", v.Channels, 1, 1 << 8}})
}

// sides are a height and a width, which a file may give as one number.
type sides [2]int

func (s *sides) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &s[0]) == nil {
		s[1] = s[0]
		return nil
	}
	return json.Unmarshal(data, (*[2]int)(s))
}
