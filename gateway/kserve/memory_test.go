package kserve_test

import (
	"encoding/binary"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/kserve/pb"
)

// rawCall is one gRPC call that sends and reads only what its test says.
type rawCall struct {
	net.Conn
	*http2.Framer
}

func (s *tutti) rawCall(t *testing.T, method string, size int) rawCall {
	t.Helper()
	conn := must(net.Dial("tcp", s.conn.Target()))
	t.Cleanup(func() { _ = conn.Close() })
	c := rawCall{conn, http2.NewFramer(conn, conn)}
	var block strings.Builder
	headers := hpack.NewEncoder(&block)
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":path", method}, {":authority", "127.0.0.1"}, {"content-type", "application/grpc"},
	} {
		_ = headers.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	must(conn.Write([]byte(http2.ClientPreface)))
	_ = c.WriteSettings()
	_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte(block.String()), EndHeaders: true})
	_ = c.WriteData(1, false, binary.BigEndian.AppendUint32([]byte{0}, uint32(size)))
	return c
}

// send writes some of the message, within the window that a call starts with.
func (c rawCall) send(data []byte) {
	for len(data) > 0 {
		size := min(len(data), 16<<10)
		_ = c.WriteData(1, false, data[:size]) // a failure shows in the charges
		data = data[size:]
	}
}

func (s *tutti) awaitCharges(t *testing.T, what string, holds func(used int) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(s.service.Memory().Usage().Used); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s: %d bytes are charged", what, s.service.Memory().Usage().Used)
		}
	}
}

func isZero(used int) bool { return used == 0 }

func TestAMessageIsChargedAsItArrives(t *testing.T) {
	limits := testLimits()
	limits.BodyBytes = 32 << 20
	s := listen(t, limits).load(t)
	for _, method := range []string{
		pb.GRPCInferenceService_ModelInfer_FullMethodName,
		pb.GRPCInferenceService_ModelStreamInfer_FullMethodName,
		pb.GRPCInferenceService_ModelMetadata_FullMethodName,
		grpc_health_v1.Health_Check_FullMethodName,
		grpc_health_v1.Health_Watch_FullMethodName,
		"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
	} {
		call := s.rawCall(t, method, 3<<20)
		call.send(make([]byte, 60<<10))
		s.awaitCharges(t, method, func(used int) bool { return used > 200<<10 && used <= 8*60<<10 })
		_ = call.Close()
		s.awaitCharges(t, method+", once the caller has left", isZero)
	}

	large := message(ask("probe", strings.Repeat("a", 5<<20)))
	for name, options := range map[string][]grpc.CallOption{"plain": nil, "compressed": {grpc.UseCompressor(gzip.Name)}} {
		t.Run(name, func(t *testing.T) {
			_, err := s.ModelInfer(t.Context(), large, options...)
			expectStatus(t, err, codes.ResourceExhausted, "--max-memory")
			stream := must(s.ModelStreamInfer(t.Context(), options...))
			_ = stream.Send(large)
			_, err = stream.Recv()
			expectStatus(t, err, codes.ResourceExhausted, "--max-memory")
		})
	}
	reply, text := s.send(t, "POST", "/v2/models/probe/infer", strings.NewReader(strings.Repeat(" ", 5<<20)))
	if reply.StatusCode != http.StatusRequestEntityTooLarge || !strings.Contains(text, "--max-memory") {
		t.Errorf("over HTTP: %d %s", reply.StatusCode, text)
	}
	s.awaitCharges(t, "after the refusals", isZero)
}

func TestAReplyIsChargedUntilItIsRead(t *testing.T) {
	s := start(t)
	request := wanting(ask("shapes", "a", "a", longText), "ids") // padded to 384 KiB
	if _, err := s.ModelInfer(t.Context(), message(request)); err != nil {
		t.Fatal(err)
	}
	s.awaitCharges(t, "once it is read", isZero)

	encoded := must(proto.Marshal(message(request)))
	call := s.rawCall(t, pb.GRPCInferenceService_ModelInfer_FullMethodName, len(encoded))
	call.send(encoded)
	for isData := false; !isData; { // the reply has begun, and stops at the end of the window
		_, isData = must(call.ReadFrame()).(*http2.DataFrame)
	}
	if used := s.service.Memory().Usage().Used; used < 300<<10 {
		t.Errorf("%d bytes are charged for an unread reply", used)
	}
	_ = call.WriteRSTStream(1, http2.ErrCodeCancel)
	s.awaitCharges(t, "once the caller has given up", isZero)
}

func TestALongReplyIsWrittenAsItIsMade(t *testing.T) {
	limits := testLimits()
	limits.BodyBytes = 1 << 20
	limits.Memory = 32 << 20
	s := listen(t, limits).load(t)
	texts := `["` + strings.Repeat(longText+`","`, 15) + longText + `"]`
	ids := strings.Repeat("97,", len(longText)-1) + "97"
	for path, c := range map[string]struct{ body, want string }{
		"/predict/shapes": {`{"_outputs": ["ids"], "text": ` + texts + `}`, `{"ids":[[` + strings.Repeat(ids+"],[", 15) + ids + `]]}`},
		"/v2/models/shapes/infer": {
			`{"outputs": [{"name": "ids"}], "inputs": [{"name": "text", "datatype": "BYTES", "shape": [16, 1], "data": ` + texts + `}]}`,
			`"data":[` + strings.Repeat(ids+",", 15) + ids + `]}]}`,
		},
	} {
		reply, text := s.send(t, "POST", path, strings.NewReader(c.body))
		if reply.StatusCode != http.StatusOK || reply.ContentLength >= 0 || !strings.HasSuffix(text, c.want) {
			t.Errorf("%s: %d, with the length %d: %.200s", path, reply.StatusCode, reply.ContentLength, text)
		}
	}
}
