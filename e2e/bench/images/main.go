//go:build unix

// Command images makes timed passes over some image files with one of the ensembles in tutti.yaml, for compare.py.
//
// Its arguments are the ensemble, the number of passes and the files.
package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/e2e/bench/internal/cpu"
	"github.com/tutti-gateway/tutti/preprocess/images"
	"github.com/tutti-gateway/tutti/tensor"
)

//go:embed tutti.yaml
var config []byte

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func open(ctx context.Context, ensemble string) (*dag.Plan, error) {
	kinds := []dag.Kind{images.DecodeKind, images.ResizeKind, images.CropKind, images.NormalizeKind}
	set, _, faults := tuttifile.Compile(ctx, "tutti.yaml", config, kinds, dag.Options{})
	if err := faults.Err(); err != nil {
		return nil, err
	}
	if err := set.Open(ctx, set.Plans()...); err != nil {
		return nil, err
	}
	return set.Plan(ensemble)
}

func run(ctx context.Context, args []string) error {
	if len(args) < 3 {
		return errors.New("usage: images ENSEMBLE PASSES FILE [FILE ...]")
	}
	plan, err := open(ctx, args[0])
	if err != nil {
		return err
	}
	passes, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}

	// An untimed pass gives the digest of each image's tensor.
	var rows []dag.Row
	var digests []string
	for _, path := range args[2:] {
		file, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		row := dag.Row{Values: []tensor.Tensor{tensor.Scalar(string(file)).As(tensor.Bytes)}}
		rows = append(rows, row)
		out, err := plan.Run(ctx, &dag.Request{Rows: []dag.Row{row}})
		if err != nil {
			return err
		}
		digests = append(digests, fmt.Sprintf("%x", sha256.Sum256(out[0].Values[0].Raw())))
	}

	seconds, err := timeSteps(ctx, plan, rows, passes)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"seconds": seconds, "digests": digests})
}

// timeSteps runs the rows one at a time, and returns the processor time of each step over all passes.
func timeSteps(ctx context.Context, plan *dag.Plan, rows []dag.Row, passes int) (map[string]float64, error) {
	seconds := map[string]float64{}
	last := cpu.Seconds()
	stepDone := func(step string, _ time.Duration) {
		now := cpu.Seconds()
		seconds[step] += now - last
		last = now
	}
	for range passes {
		for i := range rows {
			traced := dag.WithTrace(ctx, dag.Trace{StepDone: stepDone})
			if _, err := plan.Run(traced, &dag.Request{Rows: rows[i : i+1]}); err != nil {
				return nil, err
			}
		}
	}
	return seconds, nil
}
