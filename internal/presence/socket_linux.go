package presence

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// place names the network namespace of this process among all, or is empty. The host's name tells
// apart machines that were cloned while they ran.
var place = sync.OnceValue(func() string {
	host, hostErr := os.Hostname()
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, networkErr := os.Readlink("/proc/self/ns/net")
	if errors.Join(hostErr, bootErr, networkErr) != nil {
		return ""
	}
	return fmt.Sprintf("%q %q %q", host, boot, network)
})

// A datagram socket has no queue of connections that could fill. As a bare descriptor, it is not
// closed by the garbage collector either.
func newSocket() (int, error) { return unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0) }

func bind(name string) (unbind func(), _ error) {
	socket, err := newSocket()
	if err != nil {
		return nil, err
	}
	unbind = func() { _ = unix.Close(socket) }
	if err := unix.Bind(socket, &unix.SockaddrUnix{Name: name}); err != nil {
		unbind()
		return nil, err
	}
	return unbind, nil
}

func isUnbound(name string) bool {
	socket, err := newSocket()
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(socket) }()
	return errors.Is(unix.Connect(socket, &unix.SockaddrUnix{Name: name}), unix.ECONNREFUSED)
}
