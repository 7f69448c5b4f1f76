package scaffold

import (
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

// cleanSteps returns the step, if any is needed, that prepares a text as older versions of sentence-transformers do.
// Newer ones leave the case to the tokenizer, as the tokenize kind does. inputs may be nil.
func (b builder) cleanSteps(name string, inputs mapping) steps {
	changesNothing := b.wordPiece && !b.LowerCase // WordPiece ignores the white space anyway
	if !b.trimsTexts() || changesNothing {
		return nil
	}
	clean := step(name, "clean").with("trim", true, "As in the version of sentence-transformers that saved the model.")
	if b.LowerCase {
		clean = clean.with("case", "lower", "")
	}
	if inputs != nil {
		clean = clean.with("inputs", inputs, "")
	}
	return steps{clean}
}

// tokenizerStep starts a step of the kind tokenize or windows.
func (b builder) tokenizerStep(kind string) mapping {
	tokens := step("tokens", kind, "tokenizer", b.encoder.Ref)
	if b.export != nil && b.export.tokenType == tensor.Int32 {
		tokens = tokens.with("dtype", "int32", "")
	}
	return tokens
}

// tokenizeStep returns the step tokens, which cuts a text to the model's limit.
func (b builder) tokenizeStep() mapping {
	tokens := b.tokenizerStep("tokenize").with("max_length", b.maxTokens, "A longer text is cut, and the reply says so under _rows.")
	if b.export != nil && b.export.padTo > 0 {
		tokens = tokens.with("pad_to", b.export.padTo, "")
	}
	if b.keepsEnd {
		tokens = tokens.with("keep", "end", "")
	}
	return tokens
}

// textSteps returns the steps from the input text to its tokens.
func (b builder) textSteps() steps {
	if b.frames != nil {
		return b.chatSteps("text")
	}
	return append(b.cleanSteps("tidy", nil), b.tokenizeStep())
}

// pairSteps returns the steps from the inputs query and text to their tokens.
func (b builder) pairSteps() steps {
	if b.frames != nil {
		return b.chatSteps("query", "text")
	}
	cleaning := slices.Concat(b.cleanSteps("tidy_query", pairs("text", "query")), b.cleanSteps("tidy_text", pairs("text", "text")))
	inputs := pairs("text", "query", "text_pair", "text")
	if len(cleaning) > 0 {
		inputs = pairs("text", "tidy_query.text", "text_pair", "tidy_text.text")
	}
	return append(cleaning, b.tokenizeStep().with("cut", "longest", "").with("inputs", inputs, ""))
}

// modelSteps returns the step model, after any that make its inputs.
func (b builder) modelSteps() steps {
	if b.export != nil {
		return slices.Concat(b.export.before, steps{b.export.step(b.encoder)})
	}
	model := step("model", "transformer", "model", b.encoder.Ref)
	mayHaveOtherModules := b.BeyondPooling() != "" || b.options.Task == "embed" // which a step with no head refuses
	if own, _ := b.Head(); own != b.head || mayHaveOtherModules {
		model = model.with("head", string(b.head), "")
	}
	if b.head == modelconfig.NextToken {
		model = model.with("token_ids", listOf(b.AnswerTokens), "The token for yes, and then any for no.")
	}
	if len(b.options.IgnoreKeys) > 0 {
		model = model.with("ignore_keys", listOf(b.options.IgnoreKeys), "")
	}
	return steps{suggestInt8(model)}
}

// suggestInt8 adds a precision that the user may uncomment.
func suggestInt8(model mapping) mapping {
	return model.withDisabled("precision", "int8", "Faster on a CPU, and less exact:")
}

// modelOutput returns the reference to the model's output that usually has the given name.
func (b builder) modelOutput(name string) string {
	if b.export != nil && b.export.renamed[name] != "" {
		return "model." + b.export.renamed[name]
	}
	return "model." + name
}

// wireToModel wires those of a step's inputs that the model gives under other names.
func (b builder) wireToModel(consumer mapping, names ...string) mapping {
	var inputs mapping
	for _, name := range names {
		if b.modelOutput(name) != "model."+name {
			inputs = inputs.with(name, b.modelOutput(name), "")
		}
	}
	if inputs == nil {
		return consumer
	}
	return consumer.with("inputs", inputs, "")
}
