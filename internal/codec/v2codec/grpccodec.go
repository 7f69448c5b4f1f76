package v2codec

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// GRPC stands in for gRPC's protobuf codec, through grpc.ForceServerCodecV2 or grpc.ForceCodecV2. The bytes on the
// wire are the same. It sends raw contents with no copy and receives them with one, and it refuses a message that
// would swell past MaxBytes when parsed, as a million empty inputs do.
//
// gRPC reports any error of a codec as INTERNAL. So an inference that is refused, or is no protobuf, arrives empty,
// and RequestFromProto or ResponseFromProto gives the reason.
type GRPC struct {
	MaxBytes int
}

const (
	rawInputsField  protowire.Number = 7
	rawOutputsField protowire.Number = 6
	refusalField                     = protowire.MaxValidNumber

	// A message under this size is not worth the care: it is quick to copy, and cannot swell to much.
	smallMessage = 8 << 10
)

// Name returns the content subtype, which is protobuf's.
func (GRPC) Name() string { return "proto" }

// Marshal encodes any protobuf message. A []byte is one that is encoded already.
func (GRPC) Marshal(v any) (mem.BufferSlice, error) {
	if encoded, ok := v.([]byte); ok {
		return mem.BufferSlice{mem.SliceBuffer(encoded)}, nil
	}
	m, ok := v.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is no protobuf message", v)
	}
	var raws [][]byte
	var field protowire.Number
	switch full := m.(type) {
	case *pb.ModelInferRequest:
		raws = full.GetRawInputContents()
		field = rawInputsField
		m = &pb.ModelInferRequest{
			ModelName: full.GetModelName(), ModelVersion: full.GetModelVersion(), Id: full.GetId(),
			Parameters: full.GetParameters(), Inputs: full.GetInputs(), Outputs: full.GetOutputs(),
		}
	case *pb.ModelInferResponse:
		raws = full.GetRawOutputContents()
		field = rawOutputsField
		m = &pb.ModelInferResponse{
			ModelName: full.GetModelName(), ModelVersion: full.GetModelVersion(), Id: full.GetId(),
			Parameters: full.GetParameters(), Outputs: full.GetOutputs(),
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

// Unmarshal decodes any protobuf message. A *[]byte gets it as it is.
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
		proto.Reset(m)
		reason := protowire.AppendTag(nil, refusalField, protowire.BytesType)
		m.ProtoReflect().SetUnknown(protowire.AppendString(reason, string(byte(kserve.CodeOf(err)))+err.Error()))
		return nil
	}
	return err
}

// refusal returns the reason that Unmarshal left in a message.
func refusal(m proto.Message) error {
	unknown := m.ProtoReflect().GetUnknown()
	if field, _, n := protowire.ConsumeTag(unknown); n > 0 && field == refusalField {
		if reason, _ := protowire.ConsumeBytes(unknown[n:]); len(reason) > 0 {
			if kserve.Code(reason[0]) == kserve.TooLarge {
				return kserve.Errorf(kserve.TooLarge, "%.200s", reason[1:])
			}
			return invalidf("%.200s", reason[1:])
		}
	}
	return nil
}

func (c GRPC) unmarshal(data mem.BufferSlice, m proto.Message, raws *[][]byte, field protowire.Number) error {
	var rest []byte
	var cut [][]byte
	var err error
	if raws == nil || data.Len() < smallMessage {
		rest = data.Materialize()
	} else {
		rest, cut, err = cutField(data, field)
		if err != nil {
			return err
		}
	}
	if limit := cmp.Or(c.MaxBytes, kserve.DefaultMaxBytes); len(rest) >= smallMessage && swelling(rest, m.ProtoReflect().Descriptor(), limit) > limit {
		return kserve.Errorf(kserve.TooLarge, "once parsed, the message is larger than the limit of %d bytes", limit)
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(rest, m); err != nil {
		return invalidf("the message is no %s: %v", m.ProtoReflect().Descriptor().Name(), err)
	}
	if cut != nil {
		*raws = cut
	}
	return nil
}

// cutField copies each value of one repeated field of bytes to memory of its own, and returns the other fields.
func cutField(data mem.BufferSlice, field protowire.Number) (rest []byte, values [][]byte, err error) {
	broken := invalidf("the message is no valid protobuf")
	r := data.Reader()
	defer r.Close() //nolint:errcheck // it only releases the buffers
	for r.Remaining() > 0 {
		tag, err := binary.ReadUvarint(r)
		number, kind := protowire.DecodeTag(tag)
		var n uint64 // a varint's value, or the length of what follows
		switch {
		case err != nil:
		case kind == protowire.VarintType || kind == protowire.BytesType:
			n, err = binary.ReadUvarint(r)
		case kind == protowire.Fixed32Type:
			n = 4
		case kind == protowire.Fixed64Type:
			n = 8
		default:
			err = broken
		}
		if err != nil || kind != protowire.VarintType && n > uint64(r.Remaining()) {
			return nil, nil, broken
		}
		if kind != protowire.BytesType { // an inference has no such field of its own
			if kind != protowire.VarintType {
				_, _ = r.Discard(int(n))
			}
			continue
		}
		var into []byte
		if number != field {
			rest = append(protowire.AppendVarint(protowire.AppendVarint(rest, tag), n), make([]byte, n)...)
			into = rest[len(rest)-int(n):]
		} else {
			if len(values) == kserve.MaxTensors {
				return nil, nil, tooMany("raw contents")
			}
			into = make([]byte, n)
			values = append(values, into)
		}
		if _, err := io.ReadFull(r, into); err != nil {
			return nil, nil, broken
		}
	}
	return rest, values, nil
}

// swelling estimates the memory that a message takes when parsed, other than for its strings and bytes. It stops once
// that is past the limit, and where the message is broken, since parsing stops there too.
func swelling(data []byte, message protoreflect.MessageDescriptor, limit int) (size int) {
	const perMessage, perString = 192, 24
	for len(data) > 0 && size <= limit {
		number, kind, n := protowire.ConsumeField(data)
		if n < 0 {
			break
		}
		_, _, tagLength := protowire.ConsumeTag(data)
		value := data[tagLength:n]
		field := message.Fields().ByNumber(number)
		data = data[n:]
		if field == nil {
			continue
		}
		if kind != protowire.BytesType {
			size += 8
			continue
		}
		value, _ = protowire.ConsumeBytes(value)
		switch field.Kind() {
		case protoreflect.MessageKind:
			size += perMessage + swelling(value, field.Message(), limit-size)
		case protoreflect.StringKind, protoreflect.BytesKind:
			size += perString
		case protoreflect.FloatKind, protoreflect.DoubleKind, protoreflect.BoolKind:
			size += len(value)
		case protoreflect.Int32Kind, protoreflect.Uint32Kind:
			size += 4 * countVarints(value)
		default:
			size += 8 * countVarints(value)
		}
	}
	return size
}

func countVarints(packed []byte) (count int) {
	for _, b := range packed {
		if b < 0x80 {
			count++
		}
	}
	return count
}
