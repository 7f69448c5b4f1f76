//go:build linux

// Client is the Go side of compare.py. It starts Triton, prints its addresses, and then runs each order that comes on
// standard input, as a line of JSON, until that ends.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/e2e/bench/internal/cpu"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

type order struct {
	URL     string
	Text    string // for the echo model. Without it, an image goes to the image model.
	Shared  bool
	Callers int
	Seconds float64
}

type result struct {
	Calls   int64   `json:"calls"`
	Seconds float64 `json:"seconds"`
	CPU     float64 `json:"cpu"`
}

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	triton := testenv.ShareTriton(testenv.TritonModels(), testenv.Load("echo", "image")...)
	defer triton.Close()
	server, err := triton.Start()
	if err != nil {
		return err
	}
	in := json.NewDecoder(os.Stdin)
	out := json.NewEncoder(os.Stdout)
	for err = out.Encode(server.URLs()); err == nil; {
		var o order
		var r result
		err = in.Decode(&o)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			r, err = o.run(context.Background())
		}
		if err == nil {
			err = out.Encode(r)
		}
	}
	return err
}

func (o order) run(ctx context.Context) (r result, err error) {
	c, err := client.New(o.URL, client.Options{})
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	model := "echo"
	input := "text"
	output := "echo"
	value := tensor.New([]string{o.Text}, 1, 1).As(tensor.Bytes)
	if o.Text == "" {
		pixels := make([]float32, 3*640*640)
		for i := range pixels {
			pixels[i] = float32(i)
		}
		model = "image"
		input = "image"
		output = "same"
		value = tensor.New(pixels, 1, 3, 640, 640)
	}
	infer := func() (tensor.Tensor, error) {
		response, err := c.Infer(ctx, &kserve.Request{Model: model, Inputs: []kserve.Tensor{{Name: input, Value: value}}})
		if err != nil {
			return tensor.Tensor{}, err
		}
		return response.Output(output), nil
	}
	if o.Shared {
		var region *client.Region
		region, err = c.NewRegion(ctx, 2*value.Size())
		if err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, region.Close(ctx)) }()
		// Each call copies its input in and its output out, as a real caller would.
		infer = func() (tensor.Tensor, error) {
			in, err := region.Input(input, 0, value)
			if err != nil {
				return tensor.Tensor{}, err
			}
			out := region.Output(output, value.Size(), value.Size())
			response, err := c.Infer(ctx, &kserve.Request{Model: model, Inputs: []kserve.Tensor{in}, Outputs: []kserve.Output{out}})
			if err != nil {
				return tensor.Tensor{}, err
			}
			return region.Read(response.Outputs[0])
		}
	}
	return o.measure(infer, value)
}

func (o order) measure(infer func() (tensor.Tensor, error), want tensor.Tensor) (result, error) {
	var calls atomic.Int64
	var callers errgroup.Group
	start := time.Now()
	spent := cpu.Seconds()
	for range o.Callers {
		callers.Go(func() error {
			for ; time.Since(start).Seconds() < o.Seconds; calls.Add(1) {
				got, err := infer()
				if err != nil {
					return err
				}
				if !got.Equal(want) {
					return errors.New("an answer differs from what was sent")
				}
			}
			return nil
		})
	}
	err := callers.Wait()
	return result{calls.Load(), time.Since(start).Seconds(), cpu.Seconds() - spent}, err
}
