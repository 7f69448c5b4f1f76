//go:build linux

// Command client is the Go side of compare.py. It starts Triton, prints its addresses, and then runs each job that
// comes on standard input, as a line of JSON, until the input ends.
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

// A job is one measurement that compare.py asks for.
type job struct {
	URL     string
	Text    string // for the echo model. Without it, an image goes to the image model.
	Shared  bool   // pass the tensors in shared memory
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
	if err := out.Encode(server.URLs()); err != nil {
		return err
	}
	for {
		var next job
		err := in.Decode(&next)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		measured, err := next.run(context.Background())
		if err != nil {
			return err
		}
		if err := out.Encode(measured); err != nil {
			return err
		}
	}
}

func (j job) run(ctx context.Context) (_ result, err error) {
	triton, err := client.New(j.URL, client.Options{})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, triton.Close()) }()

	c := j.call()
	if !j.Shared {
		return j.measure(func() (tensor.Tensor, error) { return c.infer(ctx, triton) }, c.value)
	}
	region, err := triton.NewRegion(ctx, 2*c.value.Size())
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, region.Close(ctx)) }()
	return j.measure(func() (tensor.Tensor, error) { return c.inferShared(ctx, triton, region) }, c.value)
}

// A call sends a value to a model that returns its input.
type call struct {
	model, input, output string
	value                tensor.Tensor
}

func (j job) call() call {
	if j.Text != "" {
		text := tensor.New([]string{j.Text}, 1, 1).As(tensor.Bytes)
		return call{model: "echo", input: "text", output: "echo", value: text}
	}
	pixels := make([]float32, 3*640*640)
	for i := range pixels {
		pixels[i] = float32(i)
	}
	return call{model: "image", input: "image", output: "same", value: tensor.New(pixels, 1, 3, 640, 640)}
}

func (c *call) infer(ctx context.Context, triton *client.Client) (tensor.Tensor, error) {
	response, err := triton.Infer(ctx, &kserve.Request{Model: c.model, Inputs: []kserve.Tensor{{Name: c.input, Value: c.value}}})
	if err != nil {
		return tensor.Tensor{}, err
	}
	return response.Output(c.output), nil
}

// inferShared copies the input into shared memory and the output out of it, as a real caller would on each call.
func (c *call) inferShared(ctx context.Context, triton *client.Client, region *client.Region) (tensor.Tensor, error) {
	in, err := region.Input(c.input, 0, c.value)
	if err != nil {
		return tensor.Tensor{}, err
	}
	out := region.Output(c.output, c.value.Size(), c.value.Size())
	response, err := triton.Infer(ctx, &kserve.Request{Model: c.model, Inputs: []kserve.Tensor{in}, Outputs: []kserve.Output{out}})
	if err != nil {
		return tensor.Tensor{}, err
	}
	return region.Read(response.Outputs[0])
}

// measure has the job's callers repeat infer for the job's time, and checks each answer.
func (j job) measure(infer func() (tensor.Tensor, error), want tensor.Tensor) (result, error) {
	var calls atomic.Int64
	var callers errgroup.Group
	start := time.Now()
	cpuBefore := cpu.Seconds()
	for range j.Callers {
		callers.Go(func() error {
			for time.Since(start).Seconds() < j.Seconds {
				got, err := infer()
				if err != nil {
					return err
				}
				if !got.Equal(want) {
					return errors.New("an answer differs from what was sent")
				}
				calls.Add(1)
			}
			return nil
		})
	}
	err := callers.Wait()
	return result{Calls: calls.Load(), Seconds: time.Since(start).Seconds(), CPU: cpu.Seconds() - cpuBefore}, err
}
