//go:build linux

package client_test

import (
	"context"
	"fmt"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

func Example() {
	c, err := client.New(address, client.Options{}) // grpc://localhost:8001 or http://localhost:8000
	if err != nil {
		panic(err)
	}
	defer func() { _ = c.Close() }()

	response, err := c.Infer(context.Background(), &kserve.Request{
		Model:  "double",
		Inputs: []kserve.Tensor{{Name: "x", Value: tensor.New([]float32{1, 2, 3}, 1, 3)}},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(response.Output("y"), response.Output("y").Float32s())

	_, err = c.Infer(context.Background(), &kserve.Request{Model: "triple"})
	fmt.Println(kserve.CodeOf(err))
	// Output:
	// fp32[1,3] [2 4 6]
	// not found
}

func ExampleBatch() {
	ctx := context.Background()
	c := must(client.New(address, client.Options{}))
	defer func() { _ = c.Close() }()

	batch := must(c.NewBatch(ctx, "double", client.BatchOptions{Outputs: []string{"sum"}}))
	x := must(batch.Input("x"))
	rows := [][]float32{{1, 2, 3}, {10}}
	check(batch.SetRaggedRows(len(rows)))
	for i, row := range rows {
		check(x.SetRowDim(i, 0, len(row)))
	}
	check(client.Set(x, rows))
	check(batch.Infer(ctx, nil))
	fmt.Println(must(client.Rows[float32](batch, "sum")))
	// Output: [[6] [10]]
}

func ExampleStream() {
	c := must(client.New(address, client.Options{}))
	defer func() { _ = c.Close() }()
	stream := must(c.Stream(context.Background()))
	defer stream.Close()

	check(stream.Send(&kserve.Request{
		Model:      "count",
		Parameters: kserve.Parameters{kserve.EmptyFinalResponse: true},
		Inputs:     []kserve.Tensor{{Name: "n", Value: tensor.Vector([]int32{2})}},
	}))
	for {
		response := must(stream.Recv())
		if i := response.Output("i"); !i.Absent() {
			fmt.Println(i.Int64s())
		}
		if response.Parameters[kserve.FinalResponse] == true {
			break
		}
	}
	// Output:
	// [0]
	// [1]
}

func ExampleRegion() {
	ctx := context.Background()
	c := must(client.New(address, client.Options{}))
	defer func() { _ = c.Close() }()
	region := must(c.NewRegion(ctx, 4096))
	defer func() { _ = region.Close(ctx) }()

	response := must(c.Infer(ctx, &kserve.Request{
		Model:   "double",
		Inputs:  []kserve.Tensor{must(region.Input("x", 0, tensor.New([]float32{1, 2}, 1, 2)))},
		Outputs: []kserve.Output{region.Output("y", 2048, 2048)},
	}))
	fmt.Println(must(region.Read(response.Outputs[0])).Float32s())
	// Output: [2 4]
}
