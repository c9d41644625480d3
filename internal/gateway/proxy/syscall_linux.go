package proxy

import (
	"cmp"
	"syscall"
	"unsafe"
)

// readNow and writeNow are for sockets that never block, so they do not tell the scheduler of their system calls. In a
// process that was idle, telling it wakes the runtime's monitor thread, which delays each small message.

func readNow(fd uintptr, into []byte) (int, error)  { return transfer(syscall.SYS_READ, fd, into) }
func writeNow(fd uintptr, data []byte) (int, error) { return transfer(syscall.SYS_WRITE, fd, data) }

func transfer(call, fd uintptr, buffer []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func newSocket(family int) (int, error) {
	return syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
}

func keepSocketAlive(fd int) error {
	return cmp.Or(
		syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE, int(keepAlive.Idle.Seconds())),
		syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_KEEPINTVL, int(keepAlive.Interval.Seconds())),
		syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_KEEPCNT, keepAlive.Count),
		syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_KEEPALIVE, 1))
}
