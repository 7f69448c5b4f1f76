// Package triton runs models on pools of remote Triton servers.
//
// The config has pools (pools.go) and steps (kind.go). Checking a step (check.go) gives it a route for each model that
// it may call, and a binding (binding.go) between its ports and that model's tensors. At run time, step.Run picks a
// route, whose dispatcher batches the rows (dispatcher.go) or streams each (stream.go). The calls themselves are made
// by package servers. The models that a pool exposes directly are served by fleet.go.
package triton

import (
	"encoding/json"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/dag"
)

// Kind returns the step kind triton. The given kind runs the file of a fallback such as {onnx: FILE}.
func Kind(onnx dag.Kind) dag.Kind {
	return dag.Kind{
		Name: remote.Kind,
		Doc: "Runs a model on a pool of Triton servers. Its inputs and outputs are the model's, learned from the servers, " +
			"without the batch axis. `dims: [1]` is a scalar. `token_type_ids` is zero when it is not wired. " +
			"[Triton servers](triton.md) describes pools, failover, streaming and sequences.",
		New:     func() dag.Config { return &config{MaxBatchTokens: 16384, MaxQueue: 4096, Batch: true, onnx: onnx} },
		Section: func() dag.Section { return &section{} },
	}
}

// config is the keys of a step.
type config struct {
	Pool           string                   `key:"pool" doc:"The pool, under the top-level key triton. It may be left out if there is only one."`
	Model          string                   `key:"model,required" doc:"The model's name on the servers."`
	Version        string                   `key:"version" doc:"The model's version. The default is the newest that some server has ready."`
	Split          []share                  `key:"split" doc:"Divides requests by weight among versions, models or pools, as in [{version: 1, weight: 9}, {version: 2, weight: 1}]."`
	Fallback       *fallbackConfig          `key:"fallback" doc:"What answers when no server can: {pool: NAME}, {onnx: FILE} or {ensemble: NAME}."`
	Parameters     dag.Map[json.RawMessage] `key:"parameters" doc:"Parameters for every call. A request may replace only those that forward lists. One that names an input of the model becomes that tensor."`
	Forward        *[]string                `key:"forward" doc:"The parameters of a request that are passed to the model. The default is all that the step does not fix."`
	Hedge          time.Duration            `key:"hedge" doc:"Asks a second server too when a call takes longer than this. Only for a model that may run twice."`
	Bytes          []string                 `key:"bytes" doc:"The BYTES outputs that are not text."`
	Trim           dag.Map[[]int]           `key:"trim" doc:"For an output, the axis of a row that has an element for each token, from which padding is cut. [] says that it has none."`
	Batch          bool                     `key:"batch" doc:"false gives the model one row at a time."`
	MaxBatchSize   int                      `key:"max_batch_size" min:"1" doc:"The most rows in one call, if fewer than the model takes."`
	MaxBatchTokens int                      `key:"max_batch_tokens" min:"1" doc:"The most tokens in one call, with padding. For other data, each 2 KiB counts as a token. A longer row runs alone."`
	MaxQueue       int                      `key:"max_queue" min:"1" doc:"The number of waiting rows at which a new request gets a 429."`
	Concurrency    int                      `key:"concurrency" min:"1" max:"4096" doc:"The calls under way for each server. The default is 2 for each instance of the model, 8 if it takes one row at a time, or 256 if it is decoupled."`
	onnx           dag.Kind
}

// destination names a model other than the step's own. Empty fields default to the step's.
type destination struct {
	Pool    string `key:"pool" doc:"The pool, if not the step's."`
	Model   string `key:"model" doc:"The model, if not the step's."`
	Version string `key:"version" doc:"The version, if not the step's."`
}

// share is one entry of a split.
type share struct {
	destination
	Weight float64 `key:"weight,required" min:"0" max:"1000000" doc:"Its share of the requests, against the sum of the weights."`
}
