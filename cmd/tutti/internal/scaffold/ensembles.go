package scaffold

import (
	"maps"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A writer makes the ensembles of a described model.
type writer struct {
	*description
	encoder modelconfig.Folder // has the model and its tokenizer
	options Options
}

var textInput = pairs("text", "string")

func ensemble(inputs mapping, s steps, outputs mapping) mapping {
	return pairs("inputs", inputs, "steps", s, "outputs", outputs)
}

func step(name, kind string, keys ...any) mapping {
	return pairs(append([]any{"name", name, "kind", kind}, keys...)...)
}

func (w writer) config() *Config {
	config := &Config{Notes: slices.Clone(w.notes), root: pairs("version", 1)}
	var ensembles mapping
	switch w.head {
	case modelconfig.Embedding:
		ensembles = w.embedders()
	case textToText:
		ensembles = pairs("generate", w.generator())
	case modelconfig.TokenClassification:
		ensembles = pairs("entities", w.tagger())
	case modelconfig.ImageClassification:
		ensembles = pairs("classify", w.imageClassifier())
	case modelconfig.QuestionAnswering:
		ensembles = pairs("answer", w.reader())
	case modelconfig.SequenceClassification:
		ensembles = pairs("classify", w.classifier())
		if len(w.labels) == 1 {
			ensembles = pairs("rerank", w.reranker())
		}
		if len(w.labels) == 1 && !w.CrossEncoder {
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
func (w writer) embedders() mapping {
	s := slices.Concat(w.tidy("tidy", nil), steps{w.tokens()}, w.model())
	outputs := pairs("embedding", "model."+sentenceVector)
	if w.Pooling != "" {
		s = append(s, w.reading(step("vector", "pool", "mode", w.Pooling, "normalize", w.Normalize), hiddenState))
		outputs = pairs("embedding", "vector.embedding")
	}
	base := "embed"
	bare := ensemble(textInput, s, outputs)

	// A template would keep [SEP] in a text from becoming that token, which it does in sentence-transformers.
	prompted := func(name string) mapping {
		return ensemble(textInput, steps{
			step("prompt", "expr", "expr", strconv.Quote(w.Prompts[name])+" + text"),
			step("vector", "ensemble", "ensemble", base, "inputs", pairs("text", "prompt.output")),
		}, pairs("embedding", "vector.embedding"))
	}
	var all mapping
	if w.DefaultPrompt != "" {
		base = "unprompted"
		all = all.with("embed", prompted(w.DefaultPrompt), "The model's default prompt goes before each text.")
	}
	all = all.with(base, bare, "")
	for _, name := range slices.Sorted(maps.Keys(w.Prompts)) {
		all = all.with("embed_"+name, prompted(name), "")
	}
	return all
}

var pairInput = pairs("query", "string", "text", "string")

func (w writer) classifier() mapping {
	inputs := textInput
	s := steps{w.tokens()}
	if w.CrossEncoder {
		inputs = pairInput
		s = w.pairTokens()
	}
	best := step("best", "classify", "labels", listOf(w.labels), "activation", w.scoreActivation())
	return ensemble(inputs, slices.Concat(s, w.model(), steps{w.reading(best, logits)}),
		append(pairs("label", "best.label", "score", "best.score"), entry{key: "scores", value: "best.scores", off: true}))
}

// scoreActivation returns what the library that saved a model for sequences applies to its logits.
func (w writer) scoreActivation() string {
	switch {
	case w.activation != "":
		return w.activation
	case !w.CrossEncoder:
		return w.pipelineActivation()
	case len(w.labels) == 1:
		return "sigmoid"
	}
	return "none"
}

// pipelineActivation returns what the classification pipelines of transformers apply to the model's logits.
func (w writer) pipelineActivation() string {
	switch {
	case w.ProblemType == "regression":
		return "none"
	case w.ProblemType == "multi_label_classification" || len(w.labels) == 1:
		return "sigmoid"
	}
	return "softmax"
}

func (w writer) reranker() mapping {
	s := slices.Concat(w.pairTokens(), w.model())
	s = append(s, step("logit", "reshape", "shape", list{}, "inputs", pairs("input", w.output(logits))))
	if w.scoreActivation() != "sigmoid" {
		return ensemble(pairInput, s, pairs("score", "logit.output"))
	}
	s = append(s, step("score", "expr").with("expr", "sigmoid(logit.output)", "As in CrossEncoder.predict."))
	return ensemble(pairInput, s, pairs("score", "score.output").with("logit", "logit.output", "/rerank reads this one."))
}

func (w writer) tagger() mapping {
	windows := w.tokenizer("windows").
		with("max_length", w.maxTokens, "A longer text is read in windows that overlap.").
		with("overlap", min(w.maxTokens/4, 128), "")
	found := step("found", "entities", "labels", listOf(w.labels))
	if !w.wordPiece {
		found = found.with("words", "spaces", "As in transformers. With words: tokenizer, the punctuation after a name stays out of it.")
	}
	s := slices.Concat(steps{windows}, w.model(), steps{w.reading(found, logits)})
	return ensemble(textInput, s, pairs("entities", "found.entities"))
}

func (w writer) reader() mapping {
	length := min(w.maxTokens, 384) // the pipeline's defaults
	windows := append(w.tokenizer("windows"),
		pairs("max_length", length, "overlap", min(length/2, 128), "inputs", pairs("text", "question", "text_pair", "context"))...)
	best := w.reading(step("best", "answer", "windows", true), startLogits, endLogits)
	return ensemble(pairs("question", "string", "context", "string"),
		slices.Concat(steps{windows}, w.model(), steps{best}),
		append(pairs("answer", "best.answer", "score", "best.score"),
			entry{key: "start", value: "best.start", off: true}, entry{key: "end", value: "best.end", off: true}))
}

func (w writer) generator() mapping {
	model := step("model", "generate", "model", w.encoder.Ref).with("max_new_tokens", 256, "A request may ask for fewer, under _parameters.")
	if w.maxTokens > usualPrompt {
		model = model.with("max_input_tokens", w.maxTokens, "")
	}
	if w.options.IgnoreGenerationConfig {
		model = model.with("ignore_generation_config", true, "Answers may differ from those of transformers.")
	}
	model = append(model,
		entry{key: "temperature", value: 0.7, comment: "Samples, instead of taking the likeliest token:", off: true},
		entry{key: "precision", value: "int8", comment: "Faster on a CPU, and less exact:", off: true})
	tidy := step("tidy", "clean").with("trim", true, "As in transformers. Some tokenizer.json files would make a token of a last line end.")
	return ensemble(textInput, steps{tidy, w.tokens(), model, step("answer", "detokenize", "tokenizer", w.encoder.Ref)},
		append(pairs("text", "answer.text"), entry{key: "finish_reason", value: "model.finish_reason", off: true}))
}
