package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/postprocess/zeroshot"
)

// prepareZeroShot takes a classifier for an NLI model, and finds its class of entailment.
func (d *description) prepareZeroShot(ctx context.Context, encoder modelconfig.Folder) (err error) {
	const wanted = "--task zero-shot needs a sequence classifier that was trained for natural language inference (NLI)"
	d.head, _ = d.Head()
	if d.head != modelconfig.SequenceClassification || d.Pooling != "" {
		return fmt.Errorf("%s, such as hf://facebook/bart-large-mnli, and the architecture %.80q is no such classifier", wanted, d.Class())
	}
	d.labels, err = d.Labels()
	if err != nil {
		return err
	}
	if len(d.labels) == 1 {
		return errors.New(wanted + ", and this one has a single logit")
	}
	d.MaxLength = 0 // the pipeline does not read the files of sentence-transformers

	d.entailment, err = d.findEntailment(ctx, encoder)
	if err == nil && d.entailment < 0 {
		return fmt.Errorf(`%s, and none of this one's labels (%.200q) begins with "entail": if it is one, name its classes `+
			"in id2label and label2id of %s", wanted, strings.Join(d.labels, ", "), modelconfig.File)
	}
	return err
}

func namesEntailment(label string) bool { return strings.HasPrefix(strings.ToLower(label), "entail") }

// findEntailment returns the class of entailment, or -1. The pipeline of transformers reads it from label2id, and
// takes the last class if that names none. id2label is a better source than that guess.
func (d *description) findEntailment(ctx context.Context, encoder modelconfig.Folder) (int, error) {
	var file struct {
		Classes map[string]json.Number `json:"label2id"`
	}
	if _, err := encoder.Read(ctx, modelconfig.File, &file); err != nil {
		return 0, err
	}
	var classes []int
	for label, number := range file.Classes {
		if !namesEntailment(label) {
			continue
		}
		class, err := number.Int64()
		if err != nil || class < 0 || class >= int64(len(d.labels)) {
			return 0, fmt.Errorf("label2id gives %.60q the class %.20s, expected 0 to %d", label, number, len(d.labels)-1)
		}
		classes = append(classes, int(class))
	}
	for class, label := range d.labels {
		if namesEntailment(label) {
			classes = append(classes, class)
		}
	}

	slices.Sort(classes)
	classes = slices.Compact(classes)
	switch len(classes) {
	case 0:
		return -1, nil
	case 1:
		return classes[0], nil
	}
	return 0, fmt.Errorf("label2id and id2label in %s take the classes %d and %d for entailment, and --task zero-shot needs one: "+
		"correct them in a copy of the model's folder", modelconfig.File, classes[0], classes[1])
}

// zeroShotEnsembles returns the ensemble that scores the labels of a request.
func (b builder) zeroShotEnsembles() mapping {
	contradiction := 0 // as in the pipeline, whatever the other classes are called
	if b.entailment == 0 {
		contradiction = len(b.labels) - 1
	}
	const orParameter = " A request may set it under _parameters."

	sentences := step("sentences", "hypotheses").
		with("hypothesis_template", zeroshot.DefaultTemplate, "Each label takes the place of {}."+orParameter)
	tokens := b.tokenizeStep().with("cut", "text", "").with("inputs", pairs("text", "text", "text_pair", "sentences.hypothesis"), "")
	best := step("best", "entailment", "entailment", b.entailment, "contradiction", contradiction).
		with("multi_label", false, "true scores each label by itself."+orParameter)

	all := slices.Concat(steps{sentences, tokens}, b.modelSteps(), steps{b.wireToModel(best, logits)})
	outputs := pairs("label", "best.label", "score", "best.score").with("scores", "best.scores", "In the order of the labels.")
	return pairs("classify", ensemble(pairs("text", "string", "labels", "string[-1]"), all, outputs))
}
