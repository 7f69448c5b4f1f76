//go:build !linux

package socket

import "net"

func direct(c *net.TCPConn) stream { return c }
