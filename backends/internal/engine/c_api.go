package engine

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/tutti-gateway/tutti/internal/native/sharedlib"
)

// cAPI has the functions of the C API that the binding lacks. Those with a result return a status, or 0 for success.
type cAPI struct {
	// table is the address of all the functions.
	table uintptr

	errorMessage  func(status uintptr) *byte
	releaseStatus func(status uintptr)
	allocate      func(allocator, bytes uintptr, address *uintptr) uintptr
	free          func(allocator, address uintptr) uintptr
	memoryInfo    func(allocator uintptr, info *uintptr) uintptr
	createTensor  func(info, address, bytes uintptr, shape *int64, rank uintptr, element int32, value *uintptr) uintptr
	releaseValue  func(value uintptr)
}

// loadCAPI must be called only once the library is loaded.
var loadCAPI = sync.OnceValues(func() (*cAPI, error) {
	const version = 24 // which has all that this file and operators.c call
	loaded.Lock()
	defer loaded.Unlock()
	library, err := sharedlib.Open(loaded.Path)
	if err != nil {
		return nil, err
	}
	var (
		getBase func() *uintptr
		getAPI  func(version uint32) *[97]uintptr
	)
	if err := library.Bind(map[string]any{"OrtGetApiBase": &getBase}); err != nil {
		return nil, err
	}
	sharedlib.BindAddress(&getAPI, *getBase())

	// A function keeps its place in the table for ever: releases only append to it.
	table := getAPI(version)
	api := &cAPI{table: uintptr(unsafe.Pointer(table))}
	sharedlib.BindAddress(&api.errorMessage, table[2])
	sharedlib.BindAddress(&api.createTensor, table[49]) // CreateTensorWithDataAsOrtValue
	sharedlib.BindAddress(&api.allocate, table[75])
	sharedlib.BindAddress(&api.free, table[76])
	sharedlib.BindAddress(&api.memoryInfo, table[77])
	sharedlib.BindAddress(&api.releaseStatus, table[93])
	sharedlib.BindAddress(&api.releaseValue, table[96])
	return api, nil
})

func (api *cAPI) check(status uintptr) error {
	if status == 0 {
		return nil
	}
	defer api.releaseStatus(status)
	return errors.New(sharedlib.Text(api.errorMessage(status)))
}
