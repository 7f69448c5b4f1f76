package scaffold

import "slices"

// untrimmedFamilies answer as sentence-transformers 6 does, whichever version saved them. Most of their tokenizers make
// a token of white space, and a decoder is read at its last token, so trimming would change an answer much.
var untrimmedFamilies = []string{
	"bart", "deberta-v2", "gemma3_text", "gte", "llama", "mistral", "modernbert", "new", "nomic_bert", "qwen2", "qwen3",
}

// trimsTexts reports whether the white space around a text is removed.
func (d *description) trimsTexts() bool {
	return d.Trims && !slices.Contains(untrimmedFamilies, d.ModelType)
}
