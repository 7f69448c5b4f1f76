//go:build linux

package v2codec_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// facts lists all that a file fixes on the wire or in text format, by full name.
func facts(into map[protoreflect.FullName]any, d protoreflect.Descriptor) {
	if parent, ok := d.(interface {
		Messages() protoreflect.MessageDescriptors
		Enums() protoreflect.EnumDescriptors
	}); ok {
		for i := range parent.Messages().Len() {
			facts(into, parent.Messages().Get(i))
		}
		for i := range parent.Enums().Len() {
			into[parent.Enums().Get(i).FullName()] = protodesc.ToEnumDescriptorProto(parent.Enums().Get(i)).String()
		}
	}
	switch d := d.(type) {
	case protoreflect.FileDescriptor:
		for i := range d.Services().Len() {
			methods := d.Services().Get(i).Methods()
			for j := range methods.Len() {
				m := methods.Get(j)
				into[m.FullName()] = []any{m.Input().FullName(), m.Output().FullName(), m.IsStreamingClient(), m.IsStreamingServer()}
			}
		}
	case protoreflect.MessageDescriptor:
		into[d.FullName()] = d.IsMapEntry()
		for i := range d.Fields().Len() {
			f := d.Fields().Get(i)
			fact := []any{f.Number(), f.Kind(), f.Cardinality(), f.IsPacked(), protodesc.ToFieldDescriptorProto(f).GetTypeName()}
			if oneof := f.ContainingOneof(); oneof != nil {
				fact = append(fact, oneof.Name())
			}
			into[f.FullName()] = fact
		}
	}
}

func TestDescriptorsAreThoseOfTritonclient(t *testing.T) {
	var set descriptorpb.FileDescriptorSet
	must(0, proto.Unmarshal(testenv.TritonPython(t, nil, "-c", `
import sys
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from tritonclient.grpc import model_config_pb2, service_pb2
files = FileDescriptorSet()
for module in model_config_pb2, service_pb2:
    files.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
sys.stdout.buffer.write(files.SerializeToString())`), &set))
	ours := map[protoreflect.FullName]any{}
	theirs := map[protoreflect.FullName]any{}
	for file := range must(protodesc.NewFiles(&set)).RangeFiles {
		facts(theirs, file)
	}
	facts(ours, pb.File_kserve_pb_config_proto)
	facts(ours, pb.File_kserve_pb_service_proto)
	for name, want := range theirs {
		if !reflect.DeepEqual(ours[name], want) {
			t.Errorf("%s is %v, want %v", name, ours[name], want)
		}
	}
	if len(ours) != len(theirs) || len(ours) < 400 {
		t.Errorf("we have %d names, and tritonclient has %d", len(ours), len(theirs))
	}
	for _, path := range must(filepath.Glob(testenv.TritonModels() + "/*/config.pbtxt")) {
		var config pb.ModelConfig
		must(0, prototext.Unmarshal(must(os.ReadFile(path)), &config))
		for _, in := range config.GetInput() {
			if got := v2codec.ConfigDatatype(must(v2codec.ParseConfigDatatype(in.GetDataType()))); got != in.GetDataType() {
				t.Errorf("%v became %v", in.GetDataType(), got)
			}
		}
	}
}

func TestMessagesAreWrittenAsTritonWritesThem(t *testing.T) {
	server := testenv.Triton(t, testenv.TritonModels(), testenv.Load("total")...)
	for path, m := range map[string]proto.Message{
		"":                     &pb.ServerMetadataResponse{},
		"/models/total":        &pb.ModelMetadataResponse{},
		"/models/total/config": &pb.ModelConfig{},
		"/models/total/stats":  &pb.ModelStatisticsResponse{},
		"/repository/index":    &pb.RepositoryIndexResponse{},
	} {
		method := map[bool]string{false: http.MethodGet, true: http.MethodPost}[path == "/repository/index"]
		request := must(http.NewRequestWithContext(t.Context(), method, "http://"+server.HTTP+"/v2"+path, nil))
		reply := must(http.DefaultClient.Do(request)) //nolint:bodyclose // closed below
		text := must(io.ReadAll(reply.Body))
		must(0, reply.Body.Close())
		must(0, v2codec.UnmarshalJSON(text, m))
		var ours, theirs any
		must(0, json.Unmarshal(text, &theirs))
		must(0, json.Unmarshal(must(v2codec.MarshalJSON(m)), &ours))
		if !reflect.DeepEqual(ours, theirs) {
			t.Errorf("%s:\nwe write      %v\nTriton writes %v", path, ours, theirs)
		}
	}
}

// mirror answers with its inputs, as a server that is made of this package alone.
type mirror struct {
	pb.UnimplementedGRPCInferenceServiceServer
}

func (mirror) ModelInfer(_ context.Context, m *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	r, err := v2codec.RequestFromProto(m, 0)
	if err != nil {
		return nil, err
	}
	return v2codec.ResponseProto(must(v2codec.Answer(r, r.Inputs, true, nil)))
}

func (mirror) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	r, err := v2codec.ReadRequest(in, 0, nil)
	if err != nil {
		http.Error(w, string(v2codec.ErrorJSON(err.Error())), http.StatusBadRequest)
		return
	}
	_ = must(v2codec.ResponseBody(must(v2codec.Answer(r, r.Inputs, true, nil)))).Compress(v2codec.AcceptedEncoding(in.Header)).Send(w)
}

func TestTritonclientIsUnderstood(t *testing.T) {
	web := httptest.NewServer(mirror{})
	defer web.Close()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.ForceServerCodecV2(v2codec.GRPC{}), grpc.MaxRecvMsgSize(kserve.DefaultMaxBytes))
	pb.RegisterGRPCInferenceServiceServer(server, mirror{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	out := testenv.TritonPython(t, nil, "-c", `
import sys
import numpy as np
from tritonclient import grpc, http, utils

arrays = [np.array([[np.iinfo(t).min, np.iinfo(t).max]], t) for t in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8")]
arrays += [np.array([[0.1, np.nan], [np.inf, -np.inf]], t) for t in ("f2", "f4", "f8")]
arrays += [np.array([[True, False]]), np.zeros((1, 0), "f4"), np.array([[b"a", b"", "ž".encode()]], object)]
not_for_json = [np.array([[b"\xff\x00"]], object), np.arange(300_000, dtype="f4").reshape(1, -1)]
checked = 0
for module, address, binary in (http, sys.argv[1], True), (http, sys.argv[1], False), (grpc, sys.argv[2], True):
    client = module.InferenceServerClient(address)
    for compression in None, "gzip", "deflate":
        sent, inputs, outputs = arrays + (not_for_json if binary else []), [], []
        form = {"binary_data": binary} if module is http else {}
        for i, array in enumerate(sent):
            inputs.append(module.InferInput(str(i), array.shape, utils.np_to_triton_dtype(array.dtype)))
            inputs[-1].set_data_from_numpy(array, **form)
            outputs.append(module.InferRequestedOutput(str(i), **form))
        keys = ["request_compression_algorithm", "response_compression_algorithm"] if module is http else ["compression_algorithm"]
        result = client.infer("m", inputs, outputs=outputs, sequence_id=7, priority=1, timeout=9, **dict.fromkeys(keys, compression))
        for i, array in enumerate(sent):
            got = result.as_numpy(str(i))
            if got.dtype == object and not binary:
                got = np.char.encode(got.astype(str)).astype(object)
            np.testing.assert_array_equal(got, array, strict=True)
            checked += 1
print(checked, end="")`, web.Listener.Addr().String(), listener.Addr().String())
	if string(out) != "138" {
		t.Errorf("%s tensors were checked", out)
	}
}
