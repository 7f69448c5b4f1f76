package onnxir

import (
	"bytes"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// readModel calls read, which fills the decoder's model from the whole file. It explains what is wrong with a file that is no model.
func (d *decoder) readModel(read func(whole field)) error {
	size := d.file.Size()
	if size == 0 {
		return errors.New("the file is empty, not an ONNX model")
	}
	head := bytes.Clone(d.peek(0, min(64, size)))
	read(field{typ: protowire.BytesType, body: span{end: size}})

	model := d.graph.model
	malformed, isMalformed := errors.AsType[*malformedError](d.err)
	switch {
	case d.err != nil && !isMalformed:
		return d.err
	case model.GetIrVersion() <= 0:
		return notONNX(head)
	case isMalformed && malformed.needs > 0:
		return fmt.Errorf("the ONNX file is cut short, with %d bytes of at least %d: copy or download it again", size, malformed.needs)
	case isMalformed:
		return d.err
	case model.Graph == nil, len(model.OpsetImport) == 0:
		return errors.New("the file lacks a graph or an opset: it is cut short, or not an ONNX model")
	}
	return nil
}

// notONNX names the files that are most often taken for a model, by their first bytes.
func notONNX(head []byte) error {
	hasAt := func(offset int, magic string) bool {
		return bytes.HasPrefix(head[min(offset, len(head)):], []byte(magic))
	}
	switch {
	case hasAt(0, "version https://git-lfs"):
		return errors.New("the file is a Git LFS pointer, not an ONNX model: run git lfs pull")
	case hasAt(0, "PK\x03\x04"):
		return errors.New("the file is a zip archive, as PyTorch and Keras save, not an ONNX model: export it to ONNX")
	case hasAt(8, `{"`):
		return errors.New("the file holds safetensors, not an ONNX model: use the kind transformer")
	case hasAt(4, "ORTM"):
		return errors.New("the file is in the ORT format, not an ONNX model: use the .onnx file that it was made from")
	case bytes.HasPrefix(bytes.TrimSpace(head), []byte("<")):
		return errors.New("the file is a web page, not an ONNX model: download the raw file")
	}
	return errors.New("the file is not an ONNX model")
}
