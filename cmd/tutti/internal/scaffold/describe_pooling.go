package scaffold

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

const askForPooling = "see the model's card, and pass --pooling mean, cls, max or last"

// choosePooling decides how an embedding model pools where its own files do not say. chosen is the user's mode, or empty.
func (d *description) choosePooling(ctx context.Context, root modelconfig.Folder, chosen string) error {
	undecided := d.head == modelconfig.Embedding && d.Pooling == ""
	if chosen != "" {
		if !undecided {
			return errors.New("--pooling is only for an embedding model whose files name no pooling")
		}
		d.Pooling = chosen
		d.notes = append(d.notes, "The vector is not normalized. See whether the model's card agrees.")
		return nil
	}
	if !undecided {
		return nil
	}

	// An export, like save_pretrained, leaves the files of sentence-transformers behind, but may name the model that had them.
	source, found, err := d.readSource(ctx, root)
	if err != nil {
		return fmt.Errorf("the model's files name no pooling, and it was made from %s: %w; to do without that model's files, %s",
			d.Source, err, askForPooling)
	}

	exportPools := d.export != nil && d.export.pools()
	if source.Pooling != "" && (source.CrossEncoder || len(source.Routes) > 0) {
		return fmt.Errorf("the model's files name no pooling, and it was made from a part of %s: %s", d.Source, askForPooling)
	}
	if source.Pooling != "" {
		source.EncoderPath = d.EncoderPath
		d.Sentence = source
		if exportPools {
			d.Pooling = ""
		}
		d.notes = append(d.notes, "Pooling, modules, length limit and prompts are those of "+d.Source+", from which this model was made.")
		return nil
	}
	if exportPools {
		return nil // the export's own vector is used
	}
	if d.export != nil && !found && !d.hasOriginal() {
		return errors.New("the export's files name no pooling, and its _name_or_path leads to no model that does: " + askForPooling)
	}
	d.Pooling = "mean"
	usual := "the mean"
	if d.isCausalLM() && (d.Causal == nil || *d.Causal) {
		d.Pooling = "last"
		usual = "the last token"
		d.notes = append(d.notes, "The language model is taken for an embedder. If it reranks by yes or no, pass --task rerank.")
	}
	d.notes = append(d.notes, "The model's files name no pooling, so it is "+usual+", not normalized, as in sentence-transformers. "+
		"If the model's card says otherwise, pass --pooling.")
	return nil
}

// readSource reads the sentence-transformers files of the model that _name_or_path names,
// and reports whether that model exists.
func (d *description) readSource(ctx context.Context, root modelconfig.Folder) (_ modelconfig.Sentence, found bool, _ error) {
	folder := modelconfig.Folder{Files: root.Files, Ref: d.sourceRef(ctx, root)}
	if folder.Ref == "" {
		return modelconfig.Sentence{}, false, nil
	}
	source, err := modelconfig.ReadRoute(ctx, folder, "")
	if source.Found {
		return source, true, err
	}
	if err == nil {
		found, err = folder.Read(ctx, modelconfig.File)
	}
	if err != nil && dag.CodeOf(err) == dag.Unavailable {
		return source, false, err
	}
	return source, found, nil // a path on the author's machine may well look like a repository's name
}

// sourceRef resolves _name_or_path as transformers does: to a folder if there is one, and otherwise to the hub.
// The result is "" for neither, and for the model's own folder.
func (d *description) sourceRef(ctx context.Context, root modelconfig.Folder) string {
	if info, err := os.Stat(d.Source); err == nil && info.IsDir() && !files.IsRemote(root.Ref) {
		path, _ := root.Files.Path(ctx, root.Ref) // the model has been read from there
		if own, err := os.Stat(path); err == nil && os.SameFile(info, own) {
			return ""
		}
		source, _ := filepath.Abs(d.Source) // Stat has found the working folder
		return source
	}
	if repositoryName.MatchString(d.Source) {
		return "hf://" + d.Source
	}
	return ""
}
