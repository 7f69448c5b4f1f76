//go:build linux

package client_test

import (
	"errors"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

var triton = testenv.ShareTriton(testenv.TritonModels(),
	"--http-header-forward-pattern=(?i)^x-.*", "--grpc-header-forward-pattern=^x-.*")

// address is the server of the examples.
var address string

func TestMain(m *testing.M) {
	flag.Parse()
	if server, err := triton.Start(); err == nil {
		address = server.URLs()["grpc"]
	} else {
		check(flag.Set("test.skip", "^Example")) // an example cannot skip itself, and the tests say what is wrong
	}
	code := m.Run()
	triton.Close()
	os.Exit(code)
}

// both runs a test against the shared Triton over each protocol.
func both(t *testing.T, options client.Options, test func(*testing.T, *client.Client)) {
	t.Helper()
	for _, protocol := range []string{"http", "grpc"} {
		t.Run(protocol, func(t *testing.T) { test(t, open(t, triton.Get(t).URLs()[protocol], options)) })
	}
}

func open(t *testing.T, address string, options client.Options) *client.Client {
	t.Helper()
	c := must(client.New(address, options))
	t.Cleanup(func() { check(c.Close()) })
	return c
}

func overHTTP(t *testing.T) bool { return strings.Contains(t.Name(), "/http") }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func failure[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, code kserve.Code, phrase string) {
	t.Helper()
	if e, ok := errors.AsType[*kserve.Error](err); !ok || e.Code != code || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v: %v\nwant %v: ...%s...", kserve.CodeOf(err), err, code, phrase)
	}
}

func wantTensor(t *testing.T, got, want tensor.Tensor) {
	t.Helper()
	if !got.Equal(want) {
		t.Errorf("got %s %.80q, want %s %.80q", got, v2codec.Raw(got), want, v2codec.Raw(want))
	}
}

func request(model, input string, value tensor.Tensor) *kserve.Request {
	return &kserve.Request{Model: model, Inputs: []kserve.Tensor{{Name: input, Value: value}}}
}

func texts(values ...string) tensor.Tensor {
	return tensor.New(values, len(values), 1).As(tensor.Bytes)
}

func one(n int32) tensor.Tensor { return tensor.New([]int32{n}, 1, 1) }

func double(parameters kserve.Parameters) *kserve.Request {
	r := request("double", "x", tensor.New([]float32{1, 3, 2}, 1, 3))
	r.Parameters = parameters
	return r
}

func image(rows int) tensor.Tensor {
	pixels := make([]float32, rows*3*640*640)
	for i := range pixels {
		pixels[i] = float32(i)
	}
	return tensor.New(pixels, rows, 3, 640, 640)
}
