package onnxir

import "github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"

// An Attribute is a constant setting of an operator.
type Attribute = *pb.Attribute

// The values of an attribute's type.
const (
	floatAttribute  int32 = 1
	intAttribute    int32 = 2
	stringAttribute int32 = 3
	tensorAttribute int32 = 4
	intsAttribute   int32 = 7
)

// Int returns an integer attribute.
func Int(name string, value int) Attribute {
	return &pb.Attribute{Name: &name, Type: new(intAttribute), I: new(int64(value))}
}

// Ints returns an attribute that is a list of integers.
func Ints(name string, values ...int) Attribute {
	return &pb.Attribute{Name: &name, Type: new(intsAttribute), Ints: toInt64s(values)}
}

// Float returns a real attribute.
func Float(name string, value float32) Attribute {
	return &pb.Attribute{Name: &name, Type: new(floatAttribute), F: &value}
}

// String returns a text attribute.
func String(name, value string) Attribute {
	return &pb.Attribute{Name: &name, Type: new(stringAttribute), S: []byte(value)}
}
