//go:build !linux

package host

import (
	"context"
	"errors"
	"net"
)

func dialInside(context.Context, int, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
