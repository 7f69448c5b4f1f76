package scaffold

import (
	"maps"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A builder makes the ensembles of a described model.
type builder struct {
	*description
	encoder modelconfig.Folder // has the model and its tokenizer
	options Options
}

// The inputs of an ensemble for one text, and for a pair.
var (
	textInput = pairs("text", "string")
	pairInput = pairs("query", "string", "text", "string")
)

func ensemble(inputs mapping, all steps, outputs mapping) mapping {
	return pairs("inputs", inputs, "steps", all, "outputs", outputs)
}

// step returns a step with some keys and values, which alternate.
func step(name, kind string, keys ...any) mapping {
	return pairs(append([]any{"name", name, "kind", kind}, keys...)...)
}

// config returns the ensembles that suit the model's head. The first is the default.
func (b builder) config() *Config {
	config := &Config{Notes: slices.Clone(b.notes), root: pairs("version", 1)}
	var ensembles mapping
	switch b.head {
	case modelconfig.Embedding:
		ensembles = b.embedders()
	case textToText:
		ensembles = pairs("generate", b.generator())
	case modelconfig.TokenClassification:
		ensembles = pairs("entities", b.entityTagger())
	case modelconfig.ImageClassification:
		ensembles = pairs("classify", b.imageClassifier())
	case modelconfig.QuestionAnswering:
		ensembles = pairs("answer", b.questionAnswerer())
	case modelconfig.SequenceClassification:
		ensembles = pairs("classify", b.classifier())
		if len(b.labels) == 1 {
			ensembles = pairs("rerank", b.reranker())
		}
		if len(b.labels) == 1 && !b.CrossEncoder {
			config.Notes = append(config.Notes, "The model has one logit, so it is taken for a cross-encoder. "+
				"If it scores single texts, remove the input query and the inputs of the step tokens.")
		}
	}
	if len(ensembles) > 1 {
		config.root = config.root.with("default", ensembles[0].key, "")
	}
	config.root = config.root.with("ensembles", ensembles, "")
	return config
}

// embedders returns the ensemble embed, which uses the model's default prompt, and one for each named prompt.
func (b builder) embedders() mapping {
	var ensembles mapping
	unprompted := "embed"
	if b.DefaultPrompt != "" {
		unprompted = "unprompted"
		prompted := promptedEmbedder(b.Prompts[b.DefaultPrompt], unprompted)
		ensembles = ensembles.with("embed", prompted, "The model's default prompt goes before each text.")
	}
	ensembles = ensembles.with(unprompted, b.embedder(), "")
	for _, name := range slices.Sorted(maps.Keys(b.Prompts)) {
		ensembles = ensembles.with("embed_"+name, promptedEmbedder(b.Prompts[name], unprompted), "")
	}
	return ensembles
}

// embedder returns the ensemble that embeds a text with no prompt.
func (b builder) embedder() mapping {
	all := slices.Concat(b.cleanSteps("tidy", nil), steps{b.tokenizeStep()}, b.modelSteps())
	if b.Pooling == "" { // the export pools by itself
		return ensemble(textInput, all, pairs("embedding", "model."+sentenceVector))
	}
	pool := step("vector", "pool", "mode", b.Pooling, "normalize", b.Normalize)
	all = append(all, b.wireToModel(pool, hiddenState))
	return ensemble(textInput, all, pairs("embedding", "vector.embedding"))
}

// promptedEmbedder returns an ensemble that puts a prompt before the text, and calls the ensemble named unprompted.
func promptedEmbedder(prompt, unprompted string) mapping {
	all := steps{
		// A template would keep [SEP] in a text from becoming that token, which it does in sentence-transformers.
		step("prompt", "expr", "expr", strconv.Quote(prompt)+" + text"),
		step("vector", "ensemble", "ensemble", unprompted, "inputs", pairs("text", "prompt.output")),
	}
	return ensemble(textInput, all, pairs("embedding", "vector.embedding"))
}

// classifier returns the ensemble that labels a text, or a pair if the model is a cross-encoder.
func (b builder) classifier() mapping {
	inputs := textInput
	all := steps{b.tokenizeStep()}
	if b.CrossEncoder {
		inputs = pairInput
		all = b.pairSteps()
	}
	best := step("best", "classify", "labels", listOf(b.labels), "activation", b.scoreActivation())
	all = slices.Concat(all, b.modelSteps(), steps{b.wireToModel(best, logits)})
	outputs := pairs("label", "best.label", "score", "best.score").withDisabled("scores", "best.scores", "")
	return ensemble(inputs, all, outputs)
}

// scoreActivation returns the activation of a sequence classifier, as the library that saved it would choose.
func (b builder) scoreActivation() string {
	switch {
	case b.activation != "":
		return b.activation
	case !b.CrossEncoder:
		return b.pipelineActivation()
	case len(b.labels) == 1:
		return "sigmoid"
	}
	return "none"
}

// pipelineActivation returns what the classification pipelines of transformers apply to the model's logits.
func (b builder) pipelineActivation() string {
	switch {
	case b.ProblemType == "regression":
		return "none"
	case b.ProblemType == "multi_label_classification" || len(b.labels) == 1:
		return "sigmoid"
	}
	return "softmax"
}

// reranker returns the ensemble that scores a pair, for a model with one logit.
func (b builder) reranker() mapping {
	all := slices.Concat(b.pairSteps(), b.modelSteps())
	all = append(all, step("logit", "reshape", "shape", list{}, "inputs", pairs("input", b.modelOutput(logits))))
	if b.scoreActivation() != "sigmoid" {
		return ensemble(pairInput, all, pairs("score", "logit.output"))
	}
	all = append(all, step("score", "expr").with("expr", "sigmoid(logit.output)", "As in CrossEncoder.predict."))
	return ensemble(pairInput, all, pairs("score", "score.output").with("logit", "logit.output", "/rerank reads this one."))
}

// entityTagger returns the ensemble that finds named entities.
func (b builder) entityTagger() mapping {
	windows := b.tokenizerStep("windows").
		with("max_length", b.maxTokens, "A longer text is read in windows that overlap.").
		with("overlap", min(b.maxTokens/4, 128), "")
	found := step("found", "entities", "labels", listOf(b.labels))
	if !b.wordPiece {
		found = found.with("words", "spaces", "As in transformers. With words: tokenizer, the punctuation after a name stays out of it.")
	}
	all := slices.Concat(steps{windows}, b.modelSteps(), steps{b.wireToModel(found, logits)})
	return ensemble(textInput, all, pairs("entities", "found.entities"))
}

// questionAnswerer returns the ensemble that finds the answer to a question in a context.
func (b builder) questionAnswerer() mapping {
	length := min(b.maxTokens, 384) // 384 and 128 are the defaults of the pipeline in transformers
	windows := b.tokenizerStep("windows").
		with("max_length", length, "").
		with("overlap", min(length/2, 128), "").
		with("inputs", pairs("text", "question", "text_pair", "context"), "")
	best := b.wireToModel(step("best", "answer", "windows", true), startLogits, endLogits)

	inputs := pairs("question", "string", "context", "string")
	outputs := pairs("answer", "best.answer", "score", "best.score").
		withDisabled("start", "best.start", "").
		withDisabled("end", "best.end", "")
	return ensemble(inputs, slices.Concat(steps{windows}, b.modelSteps(), steps{best}), outputs)
}

// generator returns the ensemble of a text-to-text model.
func (b builder) generator() mapping {
	model := step("model", "generate", "model", b.encoder.Ref).
		with("max_new_tokens", 256, "A request may ask for fewer, under _parameters.")
	if b.maxTokens > defaultInputTokens {
		model = model.with("max_input_tokens", b.maxTokens, "")
	}
	if b.options.IgnoreGenerationConfig {
		model = model.with("ignore_generation_config", true, "Answers may differ from those of transformers.")
	}
	model = model.withDisabled("temperature", 0.7, "Samples, instead of taking the likeliest token:")

	clean := step("tidy", "clean").
		with("trim", true, "As in transformers. Some tokenizer.json files would make a token of a last line end.")
	detokenize := step("answer", "detokenize", "tokenizer", b.encoder.Ref)
	outputs := pairs("text", "answer.text").withDisabled("finish_reason", "model.finish_reason", "")
	return ensemble(textInput, steps{clean, b.tokenizeStep(), suggestInt8(model), detokenize}, outputs)
}
