package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

// lfsPointer starts the few lines that a clone without Git LFS has in place of a large file.
const lfsPointer = "version https://git-lfs"

// checkFiles reports whether the config's weights, and the files that its check had to do without, can be had.
func (d *doctor) checkFiles(config *configs.Config) {
	for _, warning := range config.Warnings {
		if files.SaysUnreachable(warning.Message) {
			d.report("files", "", dag.Faults{{At: warning.At, Message: warning.Message}})
		}
	}
	reported := map[string]bool{}
	err := config.EachWeight(d.Context(), func(files dag.Files, ref string) error {
		if reported[ref] {
			return nil
		}
		finding, err := d.findWeights(files, ref)
		if err == nil {
			d.report("weights", finding, nil)
			reported[ref] = true
		}
		return err
	})
	if err != nil {
		d.report("weights", "", err)
	}
}

// findWeights says where a file of weights is, and refuses one that holds none.
func (d *doctor) findWeights(files dag.Files, ref string) (finding string, err error) {
	content, closer, err := files.Peek(d.Context(), ref)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, closer.Close()) }()
	if _, local := closer.(*os.File); !local {
		place := "on the hub"
		if s3.IsRef(ref) {
			place = "in its bucket"
		}
		return ref + " is " + place + " and not on this machine: tutti pull downloads it", nil
	}
	start, err := io.ReadAll(io.LimitReader(content, int64(len(lfsPointer))))
	switch {
	case err != nil:
		return "", err
	case len(start) == 0:
		return "", fmt.Errorf("%s is empty", ref)
	case string(start) == lfsPointer:
		return "", fmt.Errorf("%s is a pointer of Git LFS and not the weights: run git lfs pull", ref)
	}
	return ref + " is on this machine", nil
}
