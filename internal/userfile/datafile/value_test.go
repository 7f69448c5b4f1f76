package datafile_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestNumbersAsPeopleTypeThem(t *testing.T) {
	for cell, want := range map[string]tensor.Tensor{
		".5": tensor.Scalar(0.5), "-.25": tensor.Scalar(-0.25), ",5": tensor.Scalar(0.5), "+2": tensor.Scalar(2.0),
		"0": tensor.Scalar(0.0), "0.05": tensor.Scalar(0.05), "00.5": tensor.Scalar(0.5), "-0,125": tensor.Scalar(-0.125),
		"007": tensor.Scalar(int64(7)), "000": tensor.Scalar(int64(0)), "-010": tensor.Scalar(int64(-10)),
		"1e+05": tensor.Scalar(int64(100000)), "-3E2": tensor.Scalar(int64(-300)),
	} {
		got, err := new(datafile.Column).Tensor(cell, tensor.TypeOf(want.DType()))
		if err != nil || !got.Equal(want) {
			t.Errorf("%s gave %v: %v", cell, got.Raw(), err)
		}
	}
	for _, cell := range []string{"+-1", "+", ".", "0x10", "1e+99", "1.23457E+11", ".5"} {
		if got, err := new(datafile.Column).Tensor(cell, tensor.TypeOf(tensor.Int64)); err == nil {
			t.Errorf("%s is the integer %v", cell, got.Int64s())
		}
	}
}
