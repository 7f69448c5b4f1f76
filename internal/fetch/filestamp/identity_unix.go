//go:build unix

package filestamp

import (
	"io/fs"
	"syscall"
)

func identity(info fs.FileInfo) any {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return []any{stat.Dev, stat.Ino}
	}
	return nil
}
