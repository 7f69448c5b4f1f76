//go:build linux

package client_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func TestHealthAndMetadata(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		ctx := t.Context()
		wantEqual(t, []bool{must(c.Live(ctx)), must(c.Ready(ctx)), must(c.ModelReady(ctx, "echo", "1"))}, []bool{true, true, true})
		wantEqual(t, []bool{must(c.ModelReady(ctx, "echo", "2")), must(c.ModelReady(ctx, "nope", ""))}, []bool{false, false})
		if server := must(c.ServerMetadata(ctx)); server.GetName() != "triton" ||
			!slices.Contains(server.GetExtensions(), "binary_tensor_data") {
			t.Errorf("got %v", server)
		}
		wantEqual(t, must(v2codec.TypeOf(must(c.ModelMetadata(ctx, "image", "")).GetInputs()[0])).String(), "fp32[-1,3,640,640]")
		wantEqual(t, must(c.ModelConfig(ctx, "queue", "1")).GetDynamicBatching().GetDefaultQueuePolicy().GetMaxQueueSize(), uint32(1))
		wantError(t, failure(c.ModelMetadata(ctx, "nope", "")), kserve.NotFound, "nope")
		wantError(t, failure(c.ModelConfig(ctx, "nope", "")), kserve.NotFound, "nope")
		wantError(t, failure(c.Statistics(ctx, "nope", "")), kserve.NotFound, "nope")

		time.Sleep(200 * time.Millisecond) // Triton counts the calls of earlier tests only after it has answered them
		before := executions(t, c, "echo")
		must(c.Infer(ctx, request("echo", "text", texts("a"))))
		eventually(t, "the call was counted", func() bool { return executions(t, c, "echo") == before+1 })
		wantEqual(t, len(must(c.Statistics(ctx, "", ""))), len(must(c.Index(ctx, true))))
	})
}

func TestBothProtocolsGiveTheSameMessages(t *testing.T) {
	urls := triton.Get(t).URLs()
	ctx := t.Context()
	var seen [2][]proto.Message
	for i, protocol := range []string{"http", "grpc"} {
		c := open(t, urls[protocol], client.Options{})
		seen[i] = append(seen[i], must(c.ServerMetadata(ctx)))
		for _, model := range must(c.Index(ctx, true)) {
			seen[i] = append(seen[i], model, must(c.ModelMetadata(ctx, model.GetName(), "")), must(c.ModelConfig(ctx, model.GetName(), "")))
		}
	}
	if len(seen[0]) < 20 || !slices.EqualFunc(seen[0], seen[1], proto.Equal) {
		t.Errorf("HTTP gives %v\ngRPC gives %v", seen[0], seen[1])
	}
}

func TestLoadAndUnload(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		ctx := t.Context()
		name := "sent-" + filepath.Base(t.Name())
		config := must(c.ModelConfig(ctx, "echo", ""))
		config.Name = name
		config.MaxBatchSize = 2
		source := must(os.ReadFile(filepath.Join(testenv.TritonModels(), "echo", "1", "model.py")))
		check(c.Load(ctx, name, client.Override{Config: config, Files: map[string][]byte{"1/model.py": source}}))
		wantTensor(t, must(c.Infer(ctx, request(name, "text", texts("a")))).Output("echo"), texts("a"))
		wantEqual(t, must(c.ModelConfig(ctx, name, "")).GetMaxBatchSize(), int32(2))

		check(c.Unload(ctx, name, true))
		eventually(t, "the model was unloaded", func() bool {
			return !slices.ContainsFunc(must(c.Index(ctx, false)), func(m *pb.RepositoryIndexResponse_ModelIndex) bool {
				return m.GetName() == name && m.GetState() != "UNAVAILABLE"
			})
		})
		wantEqual(t, must(c.ModelReady(ctx, name, "")), false)
		wantError(t, failure(c.Infer(ctx, request(name, "text", texts("a")))), kserve.NotReady, name)
		wantError(t, c.Load(ctx, "nope", client.Override{}), kserve.Internal, "failed to load 'nope'")
	})
}

func TestRegion(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		ctx := t.Context()
		pixels := image(1)
		size := kserve.RawSize(pixels)
		region := must(c.NewRegion(ctx, 2*size))
		wantEqual(t, must(c.SystemMemory(ctx))[0].GetByteSize(), uint64(2*size))
		wantEqual(t, must(filepath.Glob("/dev/shm"+must(c.SystemMemory(ctx))[0].GetKey()+"*")), []string(nil))
		through := func(model, input, output string, value tensor.Tensor, room int) (*kserve.Request, error) {
			in, err := region.Input(input, 0, value)
			return &kserve.Request{Model: model, ID: "r", Inputs: []kserve.Tensor{in},
				Outputs: []kserve.Output{region.Output(output, size, room)}}, err
		}
		response := must(c.Infer(ctx, must(through("image", "image", "same", pixels, size))))
		wantEqual(t, response.Output("same").Absent(), true)
		wantTensor(t, must(region.Read(response.Outputs[0])), pixels)

		stream := must(c.Stream(ctx))
		defer stream.Close()
		for _, words := range []tensor.Tensor{texts("a", "", "\xffxyz"), texts("b")} {
			check(stream.Send(must(through("echo", "text", "echo", words, 100))))
			wantTensor(t, must(region.Read(must(stream.Recv()).Outputs[0])), words)
		}

		wantError(t, failure(c.Infer(ctx, must(through("image", "image", "same", pixels, 100)))), kserve.Internal, "should be at least")
		wantError(t, failure(region.Input("image", size+1, pixels)), kserve.Invalid, "do not fit")
		check(region.Close(ctx))
		check(region.Close(ctx))
		wantEqual(t, len(must(c.SystemMemory(ctx))), 0)
		wantError(t, failure(region.Read(response.Outputs[0])), kserve.Invalid, "closed")
	})
}

func TestRegisteringMemory(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		ctx := t.Context()
		file := must(os.CreateTemp("/dev/shm", "tutti-own-"))
		defer func() { check(os.Remove(file.Name())) }()
		must(file.WriteAt(v2codec.Raw(row[float32](1, 2)), 16))
		check(file.Close())
		key := "/" + filepath.Base(file.Name())
		check(c.RegisterSystemMemory(ctx, "own", key, 24))
		wantError(t, c.RegisterSystemMemory(ctx, "own", key, 8), kserve.AlreadyExists, "own")
		want := &pb.SystemSharedMemoryStatusResponse_RegionStatus{Name: "own", Key: key, ByteSize: 24}
		wantEqual(t, proto.Equal(must(c.SystemMemory(ctx))[0], want), true)
		r := &kserve.Request{Model: "double", Inputs: []kserve.Tensor{
			{Name: "x", Shared: &kserve.Shared{Region: "own", Offset: 16, Size: 8, Type: tensor.TypeOf(tensor.FP32, 1, 2)}},
		}}
		wantTensor(t, must(c.Infer(ctx, r)).Output("y"), row[float32](2, 4))
		eventually(t, "the server let go", func() bool { return c.UnregisterSystemMemory(ctx, "") == nil })
		wantError(t, failure(c.Infer(ctx, r)), kserve.NotFound, "own")

		// With no GPU, all that shows is that the server reads the call and tries to register.
		wantError(t, c.RegisterCUDAMemory(ctx, "gpu", []byte("short"), 0, 8), kserve.Invalid, "64 bytes")
		wantError(t, c.RegisterCUDAMemory(ctx, "gpu", make([]byte, 64), 0, 8), kserve.Invalid, "failed to register")
		wantEqual(t, len(must(c.CUDAMemory(ctx))), 0)
		check(c.UnregisterCUDAMemory(ctx, "gpu"))
	})
}

func TestARestrictedCallIsDenied(t *testing.T) {
	server := testenv.Triton(t, t.TempDir(), "--http-restricted-api=metadata:admin=secret",
		"--grpc-restricted-protocol=metadata:admin=secret")
	for _, address := range server.URLs() {
		wantError(t, failure(open(t, address, client.Options{}).ServerMetadata(t.Context())), kserve.Denied, "restricted")
	}
}
