package kserve

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/intake"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
)

// This file receives gRPC messages a part at a time, and charges each part before the caller may send it.
//
// gRPC itself takes in a whole message as soon as a handler asks for one, and has no hook before its end. But it hands a
// handler the transport's stream, which can be read in parts.

// flowWindow is how much a caller may send on one call beyond what has been asked for. gRPC would let it grow to 16 MiB.
const flowWindow = intake.FirstRoom

// transportStream is the part of gRPC's own stream that reads.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
}

// receiver reads the messages of one call.
type receiver struct {
	ctx    context.Context
	codec  v2codec.GRPC
	budget *memory.Budget
	// unmetered is gRPC's own way to receive, for a version of gRPC whose stream cannot be read in parts.
	unmetered func(any) error
	// last has the memory of the latest message that brought no meter of its own, or is nil.
	last *memory.Account
}

// receive reads the next message. If that is an intake.Message, its memory goes to its own meter. Otherwise it is
// charged until the next message is asked for, or the receiver is closed.
func (r *receiver) receive(into any) error {
	message, hasMeter := into.(intake.Message)
	if !hasMeter {
		r.close()
		r.last = r.budget.NewAccount(r.ctx)
		message = intake.Message{Into: into, Meter: accountMeter{r.last}}
	}
	stream, ok := grpc.ServerTransportStreamFromContext(r.ctx).(transportStream)
	if !ok {
		return r.unmetered(message.Into)
	}

	data, err := r.read(stream, message.Meter)
	if err == nil {
		defer data.Free()
		err = intake.Refused(message.Meter.Decode(data.Len()))
	}
	if err != nil {
		return r.explain(err)
	}
	if err := r.codec.Unmarshal(data, message.Into); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

func (r *receiver) close() {
	if r.last != nil {
		r.last.Close()
		r.last = nil
	}
}

// read returns the bytes of the next message, decompressed.
func (r *receiver) read(stream transportStream, meter intake.Meter) (data mem.BufferSlice, err error) {
	var header [5]byte // whether it is compressed, and its length
	if err := stream.ReadMessageHeader(header[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header[1:]))
	if size > r.codec.MaxBytes {
		return nil, status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", size, r.codec.MaxBytes)
	}
	if err := meter.Announce(size); err != nil {
		return nil, intake.Refused(err)
	}
	if size > flowWindow {
		defer limitMessage(r.ctx, web.WriteTime(size)).Stop()
	}

	for have := 0; have < size; {
		more := intake.NextRoom(have, int64(size)) - have
		var part mem.BufferSlice
		err := intake.Refused(meter.Reserve(more))
		if err == nil {
			part, err = stream.Read(more)
		}
		if err != nil {
			data.Free()
			return nil, unexpectedEOF(err)
		}
		data = append(data, part...)
		have += more
	}
	if header[0] == 0 {
		return data, nil
	}
	defer data.Free()
	return r.decompress(data, stream.RecvCompress(), meter)
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (r *receiver) decompress(data mem.BufferSlice, name string, meter intake.Meter) (mem.BufferSlice, error) {
	compressor := encoding.GetCompressor(name)
	if compressor == nil {
		return nil, status.Error(codes.Internal, "grpc: compressed flag set with identity or empty encoding")
	}
	packed := data.Reader()
	defer packed.Close() //nolint:errcheck // it only releases the buffers
	var plain []byte
	from, err := compressor.Decompress(packed)
	if err == nil {
		plain, err = intake.ReadAll(nil, from, -1, r.codec.MaxBytes, meter)
	}

	_, refused := errors.AsType[*intake.RefusedError](err)
	switch {
	case err == nil || refused:
		return mem.BufferSlice{mem.SliceBuffer(plain)}, err
	case errors.Is(err, intake.ErrTooLong):
		return nil, status.Errorf(codes.ResourceExhausted,
			"grpc: received message after decompression larger than max %d", r.codec.MaxBytes)
	default:
		return nil, status.Errorf(codes.Internal, "grpc: failed to decompress the received message: %v", err)
	}
}

// explain returns the status for an error of reading, but io.EOF for the end of a stream.
func (r *receiver) explain(err error) error {
	if refused, ok := errors.AsType[*intake.RefusedError](err); ok {
		return toStatus(r.ctx, refused.Err).Err()
	}
	if errors.Is(context.Cause(r.ctx), errSlowMessage) {
		return status.Error(codes.DeadlineExceeded, errSlowMessage.Error())
	}
	if _, isStatus := status.FromError(err); isStatus || errors.Is(err, io.EOF) {
		return err
	}
	if ended := r.ctx.Err(); ended != nil {
		return status.FromContextError(ended).Err()
	}
	return status.Error(codes.Internal, "grpc: the message did not arrive whole")
}

// accountMeter charges a message to an account of its own.
type accountMeter struct{ account *memory.Account }

func (m accountMeter) Announce(bytes int) error { return m.account.Announce(bytes) }
func (m accountMeter) Reserve(bytes int) error  { return m.account.Receive(bytes) }

// Decode charges for the parsed message, which is about as large.
func (m accountMeter) Decode(bytes int) error { return m.Reserve(bytes) }
