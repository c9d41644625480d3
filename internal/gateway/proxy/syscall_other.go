//go:build !linux

package proxy

import (
	"errors"
	"syscall"
)

func readNow(fd uintptr, into []byte) (int, error)  { return syscall.Read(int(fd), into) }
func writeNow(fd uintptr, data []byte) (int, error) { return syscall.Write(int(fd), data) }

func newSocket(family int) (int, error) {
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	syscall.CloseOnExec(fd)
	if err := syscall.SetNonblock(fd, true); err != nil {
		return 0, errors.Join(err, syscall.Close(fd))
	}
	return fd, nil
}

// keepSocketAlive leaves the times to the system, since each names those options differently.
func keepSocketAlive(fd int) error {
	return syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_KEEPALIVE, 1)
}
