package scaffold

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// A task is a use of a model that its architecture alone does not tell.
type task struct {
	// implied, if not nil, reports whether the model's files ask for the task, so that the user need not.
	implied func(d *description) bool
	// prepare takes the place of chooseUsualHead, which it may call. It sets d.head, or refuses the model.
	prepare func(d *description, ctx context.Context, encoder modelconfig.Folder) error
	// ensembles, if not nil, takes the place of the ensembles that suit d.head. The first is the default.
	ensembles func(b builder) mapping
}

// tasks go by the values of Options.Task.
var tasks = map[string]task{
	"rerank":    {implied: (*description).asksYesOrNo, prepare: (*description).prepareRerank},
	"zero-shot": {prepare: (*description).prepareZeroShot, ensembles: builder.zeroShotEnsembles},
	"sparse":    sparseTask,
	"embed":     {prepare: (*description).dropHead},
}

// Tasks returns the values that Options.Task may have.
func Tasks() []string { return slices.Sorted(maps.Keys(tasks)) }

func checkTask(name string) error {
	if _, known := tasks[name]; !known && name != "" {
		return errors.New(suggest.Unknown("--task", name, Tasks()) + " (a classifier, a token classifier or a QA model needs none)")
	}
	return nil
}

// chooseTask sets the task and the head. asked is the user's task, or empty.
func (d *description) chooseTask(ctx context.Context, encoder modelconfig.Folder, asked string) error {
	d.task = tasks[asked]
	for _, name := range Tasks() {
		if implied := tasks[name].implied; asked == "" && implied != nil && implied(d) {
			d.task = tasks[name]
		}
	}
	if d.task.prepare == nil {
		return d.chooseUsualHead()
	}
	return d.task.prepare(d, ctx, encoder)
}

// dropHead takes a text model for an embedder whatever its head, as sentence-transformers does.
func (d *description) dropHead(context.Context, modelconfig.Folder) error {
	if d.Vocabulary == 0 || d.EncoderDecoder {
		return fmt.Errorf("--task embed is for a model with one stack of layers for text, and %.80q is not one", d.Class())
	}
	if d.CrossEncoder { // whose modules are its head
		d.Sentence = modelconfig.Sentence{EncoderPath: d.EncoderPath}
	}
	if d.SparsePooling != "" {
		return errors.New("--task embed is not for a model whose modules.json makes it sparse: leave it out")
	}
	d.head = modelconfig.Embedding
	return nil
}
