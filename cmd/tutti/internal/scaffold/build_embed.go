package scaffold

import (
	"fmt"
	"slices"
)

// embedders returns the ensemble embed, which uses the model's default prompt, and one for each named prompt.
func (b builder) embedders() mapping { return b.withPrompts("embed", "text", builder.embedder) }

// embedder returns the ensemble that embeds a text.
func (b builder) embedder() mapping {
	pooling, vector := b.poolSteps()
	after, vector := b.afterPooling(vector)
	return ensemble(textInput, slices.Concat(b.textSteps(), b.modelSteps(), pooling, after), pairs("embedding", vector))
}

// poolSteps returns the steps from the model's states to one vector, and the reference to that.
func (b builder) poolSteps() (steps, string) {
	if b.Pooling == "" { // the export pools by itself
		return nil, "model." + sentenceVector
	}
	if len(b.MorePoolings) == 0 {
		return steps{b.poolStep("vector", b.Pooling)}, "vector.embedding"
	}

	var all steps
	var parts mapping
	for i, mode := range slices.Concat([]string{b.Pooling}, b.MorePoolings) {
		name := fmt.Sprintf("vector_%d", i+1)
		all = append(all, b.poolStep(name, mode))
		parts = parts.with(name, name+".embedding", "")
	}
	return append(all, step("vector", "concat", "inputs", parts)), "vector.output"
}

func (b builder) poolStep(name, mode string) mapping {
	pool := step(name, "pool", "mode", mode, "normalize", b.Normalize)
	if skip := b.promptTokens[b.use.prompt]; skip > 0 {
		pool = pool.with("skip", skip, "The tokens of the prompt, which the model leaves out of its pooling.")
	}
	return b.wireToModel(pool, hiddenState)
}

// afterPooling returns the steps that take a text's vector through the model's other modules and its truncate_dim,
// and the reference to the result. If b.Normalize is set, the step that gives the vector must normalize it.
func (b builder) afterPooling(vector string) (all steps, result string) {
	if b.NeedsLayers() {
		modules := step("modules", "modules", "model", b.Root.Ref)
		if b.Route != "" {
			modules = modules.with("route", b.Route, "")
		}
		all = append(all, modules.with("inputs", pairs("embedding", vector), ""))
		vector = "modules.embedding"
	}
	if b.TruncateDim > 0 {
		all = append(all, step("short", "slice").
			with("index", fmt.Sprintf(":%d", b.TruncateDim), "The model's truncate_dim. Nothing normalizes after it.").
			with("inputs", pairs("input", vector), ""))
		vector = "short.output"
	}
	return all, vector
}
