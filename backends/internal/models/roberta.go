package models

import (
	"github.com/tutti-gateway/tutti/backends/internal/nn"
)

// robertaFamily returns RoBERTa or XLM-R, which differ only in the names of their classes.
// Both are BERT with positions that count from the padding's id, as modelconfig.Common.FirstPosition says.
func robertaFamily(class string) encoderFamily {
	return encoderFamily{
		title:          "RoBERTa",
		class:          class,
		prefix:         "roberta.",
		keys:           bertKeys,
		activationKeys: []string{"hidden_act"},
		read: func(file configFile) (encoderNetwork, error) {
			b := &bert{encoderConfig: usualEncoder, names: bertLayerNames, classifier: robertaClassifier}
			b.hasTokenTypes = true
			return b, file.decode(b)
		},
	}
}

var robertaClassifier = sequenceClassifier{hidden: "classifier.dense", activation: nn.Tanh, output: "classifier.out_proj"}
