package scaffold

import (
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/modelconfig"
)

// A writer makes the ensembles of a described model.
type writer struct {
	*description
	ref      string // the folder of the encoder and its tokenizer
	states   string // the tensor to pool, if not last_hidden_state
	ruleless bool   // the model asks for a rule of decoding that is not implemented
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
		if ensembles = pairs("classify", w.classifier()); len(w.labels) == 1 {
			ensembles = pairs("rerank", w.reranker())
		}
		if len(w.labels) == 1 && !w.isCrossEncoder() {
			config.Notes = append(config.Notes, "The model has one logit, so it is taken for a cross-encoder. If it scores single texts, remove the input query and the inputs of the step tokens.")
		}
	}
	if len(ensembles) > 1 {
		config.root = config.root.with("default", ensembles[0].key, "")
	}
	config.root = config.root.with("ensembles", ensembles, "")
	return config
}

func (w writer) isCrossEncoder() bool { return w.CrossEncoder != nil || w.OldCrossEncoder != nil }

func (w writer) tokens() mapping {
	s := step("tokens", "tokenize", "tokenizer", w.ref).with("max_length", w.maxTokens, "A longer text is cut, and the reply says so under _rows.")
	if w.keepsEnd {
		s = s.with("keep", "end", "")
	}
	return s
}

func (w writer) pairTokens() mapping {
	return w.tokens().with("cut", "longest", "").with("inputs", pairs("text", "query", "text_pair", "text"), "")
}

func (w writer) model() mapping {
	if w.onnxFile != "" {
		return step("model", "onnx", "model", join(w.ref, w.onnxFile))
	}
	s := step("model", "transformer", "model", w.ref)
	if own, _ := w.Head(); own != w.head {
		s = s.with("head", string(w.head), "")
	}
	return append(s, entry{key: "precision", value: "int8", comment: "Faster on a CPU, and less exact:", off: true})
}

// embedders returns the ensemble embed, which uses the model's default prompt, and one for each named prompt.
func (w writer) embedders() mapping {
	var s steps
	// WordPiece ignores the white space that sentence-transformers trims.
	if !w.wordPiece || w.lowerCase {
		s = steps{step("tidy", "clean", "trim", true)}
		if w.lowerCase {
			s[0] = s[0].with("case", "lower", "")
		}
	}
	pool := step("vector", "pool", "mode", w.pooling, "normalize", w.normalize)
	if w.states != "" {
		pool = pool.with("inputs", pairs("last_hidden_state", w.states), "")
	}
	outputs := pairs("embedding", "vector.embedding")
	base, bare := "embed", ensemble(textInput, append(s, w.tokens(), w.model(), pool), outputs)

	prompted := func(name string) mapping {
		return ensemble(textInput, steps{
			step("prompt", "template", "template", strings.ReplaceAll(w.prompts[name], "{{", `\{{`)+"{{text}}"),
			step("vector", "ensemble", "ensemble", base),
		}, outputs)
	}
	var all mapping
	if w.defaultPrompt != "" {
		base = "unprompted"
		all = all.with("embed", prompted(w.defaultPrompt), "The model's default prompt goes before each text.")
	}
	all = all.with(base, bare, "")
	for _, name := range slices.Sorted(maps.Keys(w.prompts)) {
		all = all.with("embed_"+name, prompted(name), "")
	}
	return all
}

func (w writer) classifier() mapping {
	activation := "softmax"
	switch w.ProblemType {
	case "multi_label_classification":
		activation = "sigmoid"
	case "regression":
		activation = "none"
	}
	inputs, tokens := textInput, w.tokens()
	if w.isCrossEncoder() {
		inputs, tokens = pairs("query", "string", "text", "string"), w.pairTokens()
	}
	return ensemble(inputs, steps{tokens, w.model(), step("best", "classify", "labels", listOf(w.labels), "activation", activation)},
		append(pairs("label", "best.label", "score", "best.score"), entry{key: "scores", value: "best.scores", off: true}))
}

func (w writer) reranker() mapping {
	return ensemble(pairs("query", "string", "text", "string"),
		steps{w.pairTokens(), w.model(), step("logit", "reshape", "shape", list{}, "inputs", pairs("input", "model.logits"))},
		pairs("score", "logit.output"))
}

func (w writer) tagger() mapping {
	found := step("found", "entities", "labels", listOf(w.labels))
	if !w.wordPiece {
		found = found.with("words", "spaces", "As in transformers. With words: tokenizer, the punctuation after a name stays out of it.")
	}
	return ensemble(textInput, steps{w.tokens(), w.model(), found}, pairs("entities", "found.entities"))
}

func (w writer) reader() mapping {
	length := min(w.maxTokens, 384) // the pipeline's defaults
	windows := step("tokens", "windows", "tokenizer", w.ref, "max_length", length, "overlap", min(length/2, 128),
		"inputs", pairs("text", "question", "text_pair", "context"))
	return ensemble(pairs("question", "string", "context", "string"),
		steps{windows, w.model(), step("best", "answer", "windows", true)},
		append(pairs("answer", "best.answer", "score", "best.score"),
			entry{key: "start", value: "best.start", off: true}, entry{key: "end", value: "best.end", off: true}))
}

func (w writer) generator() mapping {
	model := step("model", "generate", "model", w.ref).with("max_new_tokens", 256, "A request may ask for fewer, under _parameters.")
	if w.maxTokens > usualPrompt {
		model = model.with("max_input_tokens", w.maxTokens, "")
	}
	if w.ruleless {
		model = model.with("ignore_generation_config", true, "")
	}
	model = append(model,
		entry{key: "temperature", value: 0.7, comment: "Samples, instead of taking the likeliest token:", off: true},
		entry{key: "precision", value: "int8", comment: "Faster on a CPU, and less exact:", off: true})
	tidy := step("tidy", "clean").with("trim", true, "As in transformers. Some tokenizer.json files would make a token of a last line end.")
	return ensemble(textInput, steps{tidy, w.tokens(), model, step("answer", "detokenize", "tokenizer", w.ref)},
		append(pairs("text", "answer.text"), entry{key: "finish_reason", value: "model.finish_reason", off: true}))
}
