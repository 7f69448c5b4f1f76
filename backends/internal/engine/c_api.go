package engine

import (
	"errors"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/internal/native/sharedlib"
)

// cAPI has the functions of the C API that the binding lacks. Those with a result return a status, or 0 for success.
type cAPI struct {
	// table is the address of all the functions.
	table uintptr

	errorMessage   func(status uintptr) *byte
	releaseStatus  func(status uintptr)
	allocate       func(allocator, bytes uintptr, address *uintptr) uintptr
	free           func(allocator, address uintptr) uintptr
	memoryInfo     func(allocator uintptr, info *uintptr) uintptr
	createTensor   func(info, address, bytes uintptr, shape *int64, rank uintptr, element int32, value *uintptr) uintptr
	releaseValue   func(value uintptr)
	addWeightFiles func(sessionOptions uintptr, names, starts **byte, lengths *uintptr, count uintptr) uintptr

	createThreadingOptions  func(options *uintptr) uintptr
	releaseThreadingOptions func(options uintptr)
	setIntraOpThreads       func(options uintptr, threads int32) uintptr
	setInterOpThreads       func(options uintptr, threads int32) uintptr
	setSpinning             func(options uintptr, allowed int32) uintptr
	createEnvWithPool       func(logLevel int32, name string, options uintptr, env *uintptr) uintptr
	useSharedPool           func(sessionOptions uintptr) uintptr
}

func openCAPI(path string) (*cAPI, error) {
	const version = 24 // which has all that this package calls without the binding
	library, err := sharedlib.Open(path)
	if err != nil {
		return nil, err
	}
	var (
		getBase func() *uintptr
		getAPI  func(version uint32) *[280]uintptr
	)
	if err := library.Bind(map[string]any{"OrtGetApiBase": &getBase}); err != nil {
		return nil, err
	}
	sharedlib.BindAddress(&getAPI, *getBase())

	// A function keeps its place in the table for ever: releases only append to it.
	table := getAPI(version)
	if table == nil {
		return nil, errors.New("it is too old")
	}
	api := &cAPI{table: uintptr(unsafe.Pointer(table))}
	sharedlib.BindAddress(&api.errorMessage, table[2])
	sharedlib.BindAddress(&api.createTensor, table[49]) // CreateTensorWithDataAsOrtValue
	sharedlib.BindAddress(&api.allocate, table[75])
	sharedlib.BindAddress(&api.free, table[76])
	sharedlib.BindAddress(&api.memoryInfo, table[77])
	sharedlib.BindAddress(&api.releaseStatus, table[93])
	sharedlib.BindAddress(&api.releaseValue, table[96])
	sharedlib.BindAddress(&api.addWeightFiles, table[279]) // AddExternalInitializersFromFilesInMemory

	sharedlib.BindAddress(&api.createEnvWithPool, table[119]) // CreateEnvWithGlobalThreadPools
	sharedlib.BindAddress(&api.useSharedPool, table[120])     // DisablePerSessionThreads
	sharedlib.BindAddress(&api.createThreadingOptions, table[121])
	sharedlib.BindAddress(&api.releaseThreadingOptions, table[122])
	sharedlib.BindAddress(&api.setIntraOpThreads, table[147])
	sharedlib.BindAddress(&api.setInterOpThreads, table[148])
	sharedlib.BindAddress(&api.setSpinning, table[149])
	return api, nil
}

// handleOf returns the C pointer that the binding's options are.
func handleOf(options *ort.SessionOptions) uintptr { return *(*uintptr)(unsafe.Pointer(options)) }

func (api *cAPI) check(status uintptr) error {
	if status == 0 {
		return nil
	}
	defer api.releaseStatus(status)
	return errors.New(sharedlib.Text(api.errorMessage(status)))
}
