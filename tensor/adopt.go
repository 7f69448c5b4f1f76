package tensor

import "unsafe"

// Adopt is as FromRaw, but shares the memory of raw unless that is not aligned for the elements.
func Adopt(dtype DType, raw []byte, shape ...int) (Tensor, error) {
	data, size := unsafe.Pointer(unsafe.SliceData(raw)), dtype.Size()
	count, err := Count(shape)
	if err != nil || size == 0 || count*size != len(raw) || uintptr(data)%uintptr(size) != 0 {
		return FromRaw(dtype, raw, shape...)
	}
	return Tensor{data: data, count: count, dtype: dtype}.shaped(shape), nil
}
