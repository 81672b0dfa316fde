package host

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// HasSystemd reports whether systemd manages this node.
func (h Host) HasSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil && h.Root == ""
}

// Systemctl runs one verb on the named units.
func (h Host) Systemctl(ctx context.Context, verb string, units ...resource.UnitName) error {
	args := []string{"systemctl", "--no-ask-password", verb, "--"}
	for _, unit := range units {
		args = append(args, string(unit))
	}
	var output tail.Buffer
	if err := h.Run(ctx, Command{Args: args}, &output); err != nil {
		return output.Explain(fmt.Errorf("systemctl %s: %w", verb, err))
	}
	return nil
}

// Unit returns a unit's state.
func (h Host) Unit(ctx context.Context, name resource.UnitName) (machine.Unit, error) {
	var output bytes.Buffer
	const wanted = "LoadState,ActiveState,UnitFileState,InvocationID,ActiveEnterTimestampMonotonic,NRestarts"
	args := []string{"systemctl", "show", "--property=" + wanted, "--", string(name)}
	if err := h.Run(ctx, Command{Args: args}, &output); err != nil {
		return machine.Unit{}, fmt.Errorf("systemctl show %s: %w: %s", name, err, bytes.TrimSpace(output.Bytes()))
	}
	properties := map[string]string{}
	for line := range strings.Lines(output.String()) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[key] = value
	}
	restarts, _ := strconv.Atoi(properties["NRestarts"]) // only a service has any
	return machine.Unit{
		Known:      properties["LoadState"] != "not-found",
		State:      properties["ActiveState"],
		FileState:  properties["UnitFileState"],
		Invocation: properties["InvocationID"],
		Started:    fromMonotonic(properties["ActiveEnterTimestampMonotonic"]),
		Restarts:   restarts,
	}, nil
}

// fromMonotonic reads systemd's microseconds since the boot. Its other form of a time is in the machine's own zone.
func fromMonotonic(microseconds string) time.Time {
	var now unix.Timespec
	then, err := strconv.ParseInt(microseconds, 10, 64)
	if err != nil || unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(then)*time.Microsecond - time.Duration(now.Nano()))
}

// UnitLog writes some of a unit's log.
func (h Host) UnitLog(ctx context.Context, name resource.UnitName, span tail.Span, output io.Writer) error {
	from := fmt.Sprint("--lines=", span.Lines)
	if !span.Since.IsZero() {
		from = fmt.Sprint("--since=@", span.Since.Unix())
	}
	args := []string{"journalctl", "--quiet", "--no-pager", from, "--output=cat", "--unit=" + string(name)}
	if span.Follow {
		args = append(args, "--follow")
	}
	return h.Run(ctx, Command{Args: args}, output)
}
