package filestamp

import (
	"io/fs"
	"syscall"
)

func identity(info fs.FileInfo) any {
	if data, ok := info.Sys().(*syscall.Win32FileAttributeData); ok {
		return data.CreationTime
	}
	return nil
}
