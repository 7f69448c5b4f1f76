package models

import (
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func FuzzReadConfig(f *testing.F) {
	f.Add(`{"model_type": "t5", "feed_forward_proj": "gated-gelu",
		"relative_attention_num_buckets": 4, "relative_attention_max_distance": 3}`)
	f.Add(`{"model_type": "mt5", "d_kv": null, "scale_decoder_outputs": null, "is_gated_act": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		generator, err := ReadGenerator(testenv.File(t, "config.json", text))
		if err != nil {
			return
		}
		c := generator.Network.(*t5)
		for _, distance := range []int{-c.MaxDistance, -1, 0, 1, c.MaxDistance} {
			for _, bothWays := range []bool{false, true} {
				buckets := nn.Buckets{Count: c.Buckets, MaxDistance: c.MaxDistance, Bidirectional: bothWays}
				if bucket := buckets.Of(distance); bucket < 0 || bucket >= c.Buckets {
					t.Errorf("distance %d is in bucket %d of %d", distance, bucket, c.Buckets)
				}
			}
		}
	})
}
