package host

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// dialInside dials from the network of another process.
func dialInside(ctx context.Context, pid int, address string) (conn net.Conn, err error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // it is never unlocked, so the thread ends with this goroutine
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}()
	<-done
	return conn, err
}
