// Package cuda calls NVIDIA's driver, to count the GPUs, to copy within their memory and to share that with other processes.
// ONNX Runtime does the rest.
package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"

	"github.com/tutti-gateway/tutti/internal/native/sharedlib"
)

// A status is the driver's CUresult. Zero is success.
type status int32

// driver holds the functions of the driver's API that are used here.
type driver struct {
	init          func(flags uint32) status
	errorText     func(code status, text **byte) status
	deviceCount   func(count *int32) status
	device        func(device *int32, ordinal int32) status
	retainContext func(context *uintptr, device int32) status
	setContext    func(context uintptr) status
	copy2D        func(request *copyRequest) status
	set2D         func(address, pitch uintptr, value byte, width, height uintptr) status
	allocate      func(address *uintptr, size uintptr) status
	free          func(address uintptr) status
	export        func(handle *[64]byte, address uintptr) status
	upload        func(to uintptr, from *byte, size uintptr) status
	download      func(to *byte, from, size uintptr) status
	synchronize   func(stream uintptr) status
}

var loadDriver = sync.OnceValues(func() (*driver, error) {
	name := "libcuda.so.1"
	if runtime.GOOS == "windows" {
		name = "nvcuda.dll"
	}
	library, err := sharedlib.Open(name)
	if err != nil {
		return nil, err
	}
	d := &driver{}
	err = library.Bind(map[string]any{
		"cuInit":                   &d.init,
		"cuGetErrorString":         &d.errorText,
		"cuDeviceGetCount":         &d.deviceCount,
		"cuDeviceGet":              &d.device,
		"cuDevicePrimaryCtxRetain": &d.retainContext,
		"cuCtxSetCurrent":          &d.setContext,
		"cuMemcpy2DUnaligned_v2":   &d.copy2D,
		"cuMemsetD2D8_v2":          &d.set2D,
		"cuMemAlloc_v2":            &d.allocate,
		"cuMemFree_v2":             &d.free,
		"cuIpcGetMemHandle":        &d.export,
		"cuMemcpyHtoD_v2":          &d.upload,
		"cuMemcpyDtoH_v2":          &d.download,
		"cuStreamSynchronize":      &d.synchronize,
	})
	if err != nil {
		return nil, err
	}
	return d, d.check(d.init(0))
})

func (d *driver) check(code status) error {
	if code == 0 {
		return nil
	}
	var text *byte
	d.errorText(code, &text)
	return fmt.Errorf("CUDA error %d: %s", code, cmp.Or(sharedlib.Text(text), "unknown"))
}

// Count returns how many GPUs CUDA_VISIBLE_DEVICES shows, or 0 where there is no working driver.
func Count() int {
	var count int32
	if d, err := loadDriver(); err != nil || d.deviceCount(&count) != 0 {
		return 0
	}
	return int(count)
}
