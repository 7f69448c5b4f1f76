// Package models has the model families that tutti runs from their safetensors.
//
// A family is the keys of its config.json, the names of its weights, and its layers, which it takes from
// backends/internal/nn. It says nothing of packing, precision or devices. To add one, copy the nearest family's file,
// and give it a line below. Start with bert.go.
package models

// encoders are the families of the transformer kind, by config.json's model_type.
var encoders = map[string]encoderFamily{
	"bart":        bartFamily,
	"bert":        bertFamily,
	"deberta-v2":  debertaFamily,
	"distilbert":  distilBERTFamily,
	"gemma3_text": gemma3Family,
	"gte":         gteFamily,
	"llama":       llamaFamily,
	"mistral":     mistralFamily,
	"modernbert":  modernBERTFamily,
	"mpnet":       mpnetFamily,
	"new":         gteFamily,
	"nomic_bert":  nomicFamily,
	"qwen2":       qwen2Family,
	"qwen3":       qwen3Family,
	"roberta":     robertaFamily("Roberta"),
	"vit":         vitFamily,
	"xlm-roberta": robertaFamily("XLMRoberta"),
}

// generators are the families of the generate kind, by config.json's model_type.
var generators = map[string]func(configFile) (*Generator, error){
	"mt5": readMT5,
	"t5":  readT5,
}
