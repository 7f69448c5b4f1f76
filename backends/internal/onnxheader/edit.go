package onnxheader

import "google.golang.org/protobuf/encoding/protowire"

// edit copies a message, with the fields that change returns in place of each for which it returns some.
func (w *wire) edit(message field, change func(field) []byte) (out []byte) {
	start := message.start
	for f := range w.fields(message) {
		if fields := change(f); fields != nil {
			out = append(out, fields...)
		} else {
			out = w.appendRange(out, start, f.end)
		}
		start = f.end
	}
	return out
}

// rewrite copies a message, with what change makes of each field of one number.
func (w *wire) rewrite(message field, num protowire.Number, change func(field) []byte) []byte {
	return w.edit(message, func(f field) []byte {
		if f.num != num {
			return nil
		}
		return appendField(nil, num, change(f))
	})
}

func (w *wire) appendRange(out []byte, start, end int64) []byte {
	w.pieces(start, end, func(piece []byte) { out = append(out, piece...) })
	return out
}

func (w *wire) pieces(start, end int64, use func([]byte)) {
	for ; start < end && w.err == nil; start += windowSize {
		use(w.at(start, min(windowSize, end-start)))
	}
}

func appendField(message []byte, num protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, num, protowire.BytesType), data)
}

func appendNumber(message []byte, num protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, num, protowire.VarintType), number)
}
