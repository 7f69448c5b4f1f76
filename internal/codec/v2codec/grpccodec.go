package v2codec

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/protosize"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// GRPC stands in for gRPC's protobuf codec, through grpc.ForceServerCodecV2 or grpc.ForceCodecV2. The bytes on the
// wire are the same, and generated code still parses every field but the raw contents. There are two reasons for it.
//
// The first is hostile input. Generated code allocates whatever a message asks for, and a million empty inputs swell
// to many times their size. GRPC measures a message first, and refuses one that would take more than MaxBytes.
//
// The second is large tensors. GRPC sends raw contents with no copy, and receives them with one. For a 5 MB image that
// saves two thirds of the memory of a call and about a third of its CPU time. Under 1 MB, where gRPC reuses its
// buffers, it saves neither. BenchmarkGRPCCodec compares the two.
//
// gRPC reports any error of a codec as INTERNAL. So an inference that is refused, or is no protobuf, arrives empty,
// and RequestFromProto or ResponseFromProto gives the reason.
type GRPC struct {
	MaxBytes int
}

const (
	rawInputsField  protowire.Number = 7
	rawOutputsField protowire.Number = 6
	// refusalField is the unknown field in which Unmarshal leaves its error: a byte of kserve.Code, and the message.
	refusalField = protowire.MaxValidNumber

	// smallMessage is the size under which a message is quick to copy, and cannot swell to much.
	smallMessage = 8 << 10
)

// Name returns the content subtype, which is protobuf's.
func (GRPC) Name() string { return "proto" }

// Marshal encodes any protobuf message. A []byte is taken for a message that is encoded already.
func (GRPC) Marshal(v any) (mem.BufferSlice, error) {
	if encoded, ok := v.([]byte); ok {
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, nil
	}
	m, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is no protobuf message", v)
	}

	// An inference is encoded without its raw contents, which are then appended by reference.
	var raws [][]byte
	var field protowire.Number
	switch full := m.(type) {
	case *pb.ModelInferRequest:
		raws = full.GetRawInputContents()
		field = rawInputsField
		m = &pb.ModelInferRequest{
			ModelName:    full.GetModelName(),
			ModelVersion: full.GetModelVersion(),
			Id:           full.GetId(),
			Parameters:   full.GetParameters(),
			Inputs:       full.GetInputs(),
			Outputs:      full.GetOutputs(),
		}
	case *pb.ModelInferResponse:
		raws = full.GetRawOutputContents()
		field = rawOutputsField
		m = &pb.ModelInferResponse{
			ModelName:    full.GetModelName(),
			ModelVersion: full.GetModelVersion(),
			Id:           full.GetId(),
			Parameters:   full.GetParameters(),
			Outputs:      full.GetOutputs(),
		}
	}

	head, err := proto.Marshal(m)
	var parts mem.BufferSlice
	for _, raw := range raws {
		head = protowire.AppendVarint(protowire.AppendTag(head, field, protowire.BytesType), uint64(len(raw)))
		if len(raw) < smallMessage {
			head = append(head, raw...)
		} else {
			parts = append(parts, mem.SliceBuffer(head), mem.SliceBuffer(raw))
			head = nil
		}
	}
	return append(parts, mem.SliceBuffer(head)), err
}

// Unmarshal decodes any protobuf message. A *[]byte gets the bytes as they are.
func (c GRPC) Unmarshal(data mem.BufferSlice, v any) error {
	if encoded, ok := v.(*[]byte); ok {
		*encoded = data.Materialize()
		return nil
	}
	m, ok := v.(proto.Message)
	if !ok {
		return fmt.Errorf("%T is no protobuf message", v)
	}
	var raws *[][]byte
	var field protowire.Number
	switch m := m.(type) {
	case *pb.ModelInferRequest:
		raws = &m.RawInputContents
		field = rawInputsField
	case *pb.ModelInferResponse:
		raws = &m.RawOutputContents
		field = rawOutputsField
	}
	err := c.unmarshal(data, m, raws, field)
	if err != nil && raws != nil {
		setRefusal(m, err)
		return nil
	}
	return err
}

// setRefusal empties a message, and leaves an error in it for refusal to find.
func setRefusal(m proto.Message, err error) {
	proto.Reset(m)
	reason := string(byte(kserve.CodeOf(err))) + err.Error()
	tag := protowire.AppendTag(nil, refusalField, protowire.BytesType)
	m.ProtoReflect().SetUnknown(protowire.AppendString(tag, reason))
}

// refusal returns the error that setRefusal left in a message, or nil.
// Under another codec a peer could have sent that field, so it yields only two codes and a short text.
func refusal(m proto.Message) error {
	unknown := m.ProtoReflect().GetUnknown()
	field, _, tagLength := protowire.ConsumeTag(unknown)
	if tagLength <= 0 || field != refusalField {
		return nil
	}
	reason, _ := protowire.ConsumeBytes(unknown[tagLength:])
	if len(reason) == 0 {
		return nil
	}
	if kserve.Code(reason[0]) == kserve.TooLarge {
		return kserve.Errorf(kserve.TooLarge, "%.200s", reason[1:])
	}
	return invalidf("%.200s", reason[1:])
}

// unmarshal decodes m within the limit. For an inference, raws points to its raw contents, whose number is rawField.
func (c GRPC) unmarshal(data mem.BufferSlice, m proto.Message, raws *[][]byte, rawField protowire.Number) (err error) {
	var rest []byte
	var contents [][]byte
	if raws == nil || data.Len() < smallMessage {
		rest = data.Materialize()
	} else {
		rest, contents, err = cutField(data, rawField)
		if err != nil {
			return err
		}
	}

	schema := m.ProtoReflect().Descriptor()
	limit := cmp.Or(c.MaxBytes, kserve.DefaultMaxBytes)
	if len(rest) >= smallMessage && protosize.Estimate(rest, schema, limit) > limit {
		return kserve.Errorf(kserve.TooLarge, "once parsed, the message is larger than the limit of %d bytes", limit)
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(rest, m); err != nil {
		return invalidf("the message is no %s: %v", schema.Name(), err)
	}
	if contents != nil {
		*raws = contents
	}
	return nil
}

// cutField copies each value of one repeated field of bytes to memory of its own, and returns the other fields as a
// message. It drops the fields that are not length-delimited, of which an inference has none.
func cutField(data mem.BufferSlice, field protowire.Number) (rest []byte, values [][]byte, err error) {
	r := data.Reader()
	defer r.Close() //nolint:errcheck // it only releases the buffers
	for r.Remaining() > 0 {
		tag, length, ok := readFieldHeader(r)
		if !ok {
			return nil, nil, errNotProtobuf()
		}
		number, wireType := protowire.DecodeTag(tag)
		if wireType != protowire.BytesType {
			_, _ = r.Discard(length) // readFieldHeader has checked that there is so much
			continue
		}

		var into []byte
		if number == field {
			if len(values) == kserve.MaxTensors {
				return nil, nil, tooMany("raw contents")
			}
			into = make([]byte, length)
			values = append(values, into)
		} else {
			rest = protowire.AppendVarint(protowire.AppendVarint(rest, tag), uint64(length))
			rest = append(rest, make([]byte, length)...)
			into = rest[len(rest)-length:]
		}
		if _, err := io.ReadFull(r, into); err != nil {
			return nil, nil, errNotProtobuf()
		}
	}
	return rest, values, nil
}

// readFieldHeader reads a field up to its payload, and returns the payload's length. A varint is read whole, and leaves
// no payload. It reports false for a group, and for a field that the rest of the message cannot hold.
func readFieldHeader(r *mem.Reader) (tag uint64, length int, ok bool) {
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, 0, false
	}
	var size uint64
	switch _, wireType := protowire.DecodeTag(tag); wireType {
	case protowire.VarintType:
		_, err = binary.ReadUvarint(r)
	case protowire.BytesType:
		size, err = binary.ReadUvarint(r)
	case protowire.Fixed32Type:
		size = 4
	case protowire.Fixed64Type:
		size = 8
	default:
		return 0, 0, false
	}
	return tag, int(size), err == nil && size <= uint64(r.Remaining())
}

func errNotProtobuf() error { return invalidf("the message is no valid protobuf") }
