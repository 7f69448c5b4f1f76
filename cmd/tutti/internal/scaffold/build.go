package scaffold

import (
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A builder makes the ensembles of a described model.
type builder struct {
	*description
	encoder modelconfig.Folder // has the model and its tokenizer
	options Options
	use     use // what the ensemble that is being built is for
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

// config returns the ensembles that suit the model's head.
func (b builder) config() *Config {
	notes := slices.Clone(b.notes)
	var ensembles mapping
	switch {
	case b.CrossEncoder:
		ensembles = b.crossEncoders()
	case b.head == modelconfig.Embedding:
		ensembles = b.embedders()
	case b.head == textToText:
		ensembles = pairs("generate", b.generator())
	case b.head == modelconfig.TokenClassification:
		ensembles = pairs("entities", b.entityTagger())
	case b.head == modelconfig.ImageClassification:
		ensembles = pairs("classify", b.imageClassifier())
	case b.head == modelconfig.QuestionAnswering:
		ensembles = pairs("answer", b.questionAnswerer())
	case len(b.labels) == 1:
		ensembles = b.crossEncoders()
		notes = append(notes, "The model has one logit, so it is taken for a cross-encoder. "+
			"If it scores single texts, remove the input query and the inputs of the step tokens.")
	default:
		ensembles = pairs("classify", b.classifier())
	}
	return newConfig(notes, ensembles)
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
	scoring, result := b.logitSteps()
	if result != "model."+logits {
		best = best.with("inputs", pairs(logits, result), "")
	}
	all = slices.Concat(all, scoring, steps{best})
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
