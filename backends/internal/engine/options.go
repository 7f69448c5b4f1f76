package engine

import (
	"cmp"

	"github.com/tutti-gateway/tutti/dag/batch"
)

// Options are the keys of every step that runs on ONNX Runtime. The zero value has the defaults.
type Options struct {
	Device         string `key:"device" enum:"auto,cpu,cuda,tensorrt" doc:"Where the model runs. auto, the default, takes CUDA if it works and otherwise the CPU."`
	MaxBatchSize   int    `key:"max_batch_size" min:"1" doc:"The most rows in one call of the model. The default is 64 on the CPU and 256 on a GPU."`
	MaxBatchTokens int    `key:"max_batch_tokens" min:"1" doc:"The most tokens in one call, with padding. A longer row runs alone. The default is 384 on the CPU and 16384 on a GPU."`
	MaxQueue       int    `key:"max_queue" min:"1" doc:"The number of waiting rows at which a new request gets a 429. The default is 4096."`
	Instances      int    `key:"instances" min:"1" max:"1024" doc:"The most calls of the model at once, on the CPU or on each GPU. The default is one for each core, and 2 for each GPU, or 4 for a packed model that pads nothing."`
	Batch          *bool  `key:"batch" doc:"Left out, rows share a call where the model's file shows that to be safe. false gives the model one row at a time. true also merges rows for a dynamically quantized model, and on first axes that are not named alike."`
	Spread         *bool  `key:"spread" doc:"false keeps a lone request on one core, with one session of the model instead of two."`
	GPU
	TensorRT
}

// On the CPU, batching gains little and padding costs in full, so batches are small and even. A GPU is the opposite.
var (
	cpuDefaults = batch.Options{MaxRows: 64, MaxTokens: 384, MaxPadding: 0.08, MaxQueue: 4096, Spread: true}
	gpuDefaults = batch.Options{MaxRows: 256, MaxTokens: 16384, MaxPadding: 0.5, MaxQueue: 4096, Instances: 2}
	// Ragged batches take the card so little time that the host needs longer to launch them.
	raggedDefaults = batch.Options{MaxRows: 256, MaxTokens: 16384, Ragged: true, MaxQueue: 4096, Instances: 4}
)

// defaultsOnCPU returns the limits that suit a loaded model.
func defaultsOnCPU(m *model, source Source) batch.Options {
	limits := cpuDefaults
	switch {
	case !source.Packed && m.form != unpaddedForm:
	case m.usesKernels() && !m.padsAttention:
		limits.MaxPadding = 0.5
		limits.Ragged = m.ragged
	default: // where only attention computes the padding, more of it buys larger batches
		limits.MaxPadding = 0.15
	}
	return limits
}

// override returns limits in which the keys that are given replace the defaults.
func (o Options) override(limits batch.Options) batch.Options {
	limits.MaxRows = cmp.Or(o.MaxBatchSize, limits.MaxRows)
	limits.MaxTokens = cmp.Or(o.MaxBatchTokens, limits.MaxTokens)
	limits.MaxQueue = cmp.Or(o.MaxQueue, limits.MaxQueue)
	limits.Instances = cmp.Or(o.Instances, limits.Instances)
	return limits
}
