// Package onnxgraph has moved to onnxir. It stays until its importers have followed.
package onnxgraph

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

type (
	Graph     = onnxir.Graph
	Value     = onnxir.Value
	Axis      = onnxir.Axis
	Type      = onnxir.Type
	Attribute = onnxir.Attribute
)

const (
	Float32 = onnxir.Float32
	Float16 = onnxir.Float16
	Uint8   = onnxir.Uint8
	Int8    = onnxir.Int8
	Int32   = onnxir.Int32
	Int64   = onnxir.Int64
	Bool    = onnxir.Bool
)

var (
	Int          = onnxir.Int
	Ints         = onnxir.Ints
	Float        = onnxir.Float
	String       = onnxir.String
	AppendFloats = onnxir.AppendFloats
)
