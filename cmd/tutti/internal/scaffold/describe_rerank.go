package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// activations map PyTorch's classes to the activations of the classify kind.
var activations = map[string]string{"Identity": "none", "Sigmoid": "sigmoid", "Softmax": "softmax"}

// readCrossEncoder decides whether the model is a cross-encoder, and which activation it has.
// Either config.json or the files of sentence-transformers may say so.
func (d *description) readCrossEncoder() error {
	switch {
	case d.head == modelconfig.SequenceClassification || d.head == modelconfig.NextToken:
	case !d.CrossEncoder:
		return nil
	case d.Pooling == "":
		return fmt.Errorf("the model was saved as a CrossEncoder, but its architecture %.80q has no head for sequences", d.Class())
	default:
		if err := d.labelModules(); err != nil {
			return err
		}
	}
	switch {
	case d.CrossEncoderMark != nil:
		d.CrossEncoder = true
		d.Activation = cmp.Or(d.Activation, d.CrossEncoderMark.Activation)
	case d.OldCrossEncoderMark != nil:
		d.Trims = d.Trims || !d.Found // every version that wrote this mark trimmed its texts
		d.CrossEncoder = true
		d.Activation = cmp.Or(d.Activation, *d.OldCrossEncoderMark)
	}
	if d.Activation == "" {
		return nil
	}

	class := d.Activation[strings.LastIndex(d.Activation, ".")+1:]
	d.activation = activations[class]
	known := d.activation != "" && strings.HasPrefix(d.Activation, "torch.")
	softmaxOfOne := d.activation == "softmax" && len(d.labels) == 1
	if !known || softmaxOfOne {
		return fmt.Errorf("the cross-encoder's activation_fn is %.80q, and only Identity, Sigmoid and, for several labels, Softmax "+
			"are implemented", d.Activation)
	}
	return nil
}

// labelModules names the classes of a cross-encoder whose head is modules of sentence-transformers.
func (d *description) labelModules() (err error) {
	count := d.LayersWidth()
	if count == 0 {
		return errors.New("the cross-encoder has no Dense module to give its scores")
	}
	d.labels, err = d.Labels()
	if len(d.labels) != count {
		d.labels, err = modelconfig.Common{LabelCount: &count}.Labels()
	}
	return err
}
