package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/engine/dockerapi"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// The timer is a service that is there only while a release is open. It measures the silence on a clock of
// its own, since a module may set the machine's.
const (
	timerArgument = "timer"

	timerUnit    resource.UnitName = "outfit-revert.service"
	timerLink    resource.Path     = "/etc/systemd/system/multi-user.target.wants/" + resource.Path(timerUnit)
	timerProgram                   = resource.StateFolder + "/timer"

	timerUnitText = `# Written by Outfit, and removed once the release in hand is confirmed or reverted.
[Unit]
Description=Revert Outfit's release unless it is confirmed
RequiresMountsFor=` + string(resource.StateFolder) + `
StartLimitIntervalSec=0

[Service]
Type=notify
# SELinux lets a shell start a program under /var/lib, and not systemd.
ExecStart=/bin/sh -c 'exec ` + string(timerProgram) + ` agent ` + timerArgument + `'
Restart=on-failure
RestartSec=5
# What a revert has started must outlive it.
KillMode=process
OOMScoreAdjust=-900
`
)

// whyNoTimer says why the node can't have one.
func (n *node) whyNoTimer() string {
	switch {
	case n.Host.Root != "":
		return "it has a root"
	case !n.Host.HasSystemd():
		return "it doesn't run systemd"
	case unix.Access(string(timerUnit.UnitPath().Parent()), unix.W_OK) != nil:
		return string(timerUnit.UnitPath().Parent()) + " can't be written"
	default:
		return ""
	}
}

// arm returns once the timer runs. systemd finds a new unit without a reload.
func (n *node) arm(ctx context.Context) error {
	if n.whyNoTimer() != "" {
		return nil
	}
	if err := n.installTimer(); err != nil {
		return err
	}
	if err := n.Host.Systemctl(ctx, "restart", timerUnit); err == nil {
		return nil
	}
	return errors.Join(n.Host.Systemctl(ctx, "daemon-reload"), n.Host.Systemctl(ctx, "restart", timerUnit))
}

func (n *node) installTimer() error {
	if err := placeSelf(string(timerProgram)); err != nil {
		return err
	}
	return n.installUnit(timerUnit, timerUnitText, timerLink)
}

// installUnit writes one of the agent's own units, and enables it by a link.
func (n *node) installUnit(unit resource.UnitName, text string, link resource.Path) error {
	if err := n.Host.WriteFile(unit.UnitPath(), strings.NewReader(text), 0o644, machine.Owner{}); err != nil {
		return err
	}
	if err := os.MkdirAll(string(link.Parent()), 0o755); err != nil { //nolint:gosec // as systemd makes it
		return err
	}
	return n.Host.WriteLink(link, string(unit.UnitPath()), machine.Unchanged)
}

// placeSelf puts this program at a path, where no later agent's arrival removes it.
func placeSelf(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if filepath.Dir(filepath.Dir(self)) == filepath.Dir(path) {
		temp := filepath.Join(filepath.Dir(path), atomicfile.TempPrefix+timerArgument)
		_ = os.Remove(temp) // a killed run may have left it
		if err := os.Link(self, temp); err == nil {
			defer os.Remove(temp) //nolint:errcheck // renaming leaves it only if both names were one file already
			return errors.Join(os.Rename(temp, path), atomicfile.SyncFolder(filepath.Dir(path)))
		}
	}
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer program.Close()
	return atomicfile.Write(path, 0o700, func(to io.Writer) error {
		_, err := io.Copy(to, program)
		return err
	})
}

// disarmIfSettled leaves the timer of a release or a swap that is still open.
func (n *node) disarmIfSettled(ctx context.Context) error {
	if n.Host.Root != "" || n.Record.Current().Timed() || n.Record.Swap != nil {
		return nil
	}
	if _, err := os.Lstat(string(timerProgram)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if !n.reverted.ByTimer {
		_ = n.Host.Systemctl(ctx, "stop", timerUnit) // one that runs on finds nothing to do, and ends
	}
	for _, p := range []resource.Path{timerLink, timerUnit.UnitPath(), timerProgram} {
		if _, err := n.Host.Remove(p); err != nil {
			return err
		}
	}
	return nil
}

// runTimer is the unit's program. What it prints goes to the node's own log.
func runTimer(ctx context.Context) error {
	var n *node
	n = newNode("", dockerapi.Connect, protocol.BuiltTiming(), func(event protocol.Event) {
		if text := event.Note + event.Warning; text != "" {
			fmt.Fprintln(os.Stderr, n.secrets.redact(text))
		}
	})
	defer n.close()
	if err := notifyReady(ctx); err != nil {
		return err
	}
	for n.Ledger == nil {
		last, err := awaitSilence(ctx, n.Folder, n.timing.Revert)
		if err == nil {
			err = n.seizeAfter(ctx, last)
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil && !errors.Is(err, journal.ErrHeld) {
			return err
		}
	}
	return n.revertUnconfirmed(ctx)
}

func notifyReady(ctx context.Context) error {
	socket := os.Getenv("NOTIFY_SOCKET")
	// Podman would take these to mean that its containers belong to this unit.
	if err := errors.Join(os.Unsetenv("NOTIFY_SOCKET"), os.Unsetenv("INVOCATION_ID")); err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unixgram", socket)
	if err != nil {
		return fmt.Errorf("the timer is for systemd to start: %w", err)
	}
	_, err = io.WriteString(conn, "READY=1")
	return errors.Join(err, conn.Close())
}

// silencesPerTurn is the time that a node leaves each turn of a revert before its own.
const silencesPerTurn = 2

// isSilent reports whether the timer has run out. Nodes that wait between two waves of a revert
// would otherwise all restart their copies at once.
func isSilent(folder string, waited, silence time.Duration) bool {
	return waited >= silence && waited >= silence*time.Duration(1+silencesPerTurn*journal.RevertTurn(folder))
}

// awaitSilence returns the last heartbeat, once no other has come for that long, and the node's turn has come.
func awaitSilence(ctx context.Context, folder string, silence time.Duration) (last time.Time, _ error) {
	for heard := time.Now(); !isSilent(folder, time.Since(heard), silence); {
		if heartbeat := journal.LastHeartbeat(folder); !heartbeat.Equal(last) {
			last = heartbeat
			heard = time.Now()
		}
		if err := interrupt.Sleep(ctx, heartbeatInterval); err != nil {
			return last, err
		}
	}
	return last, nil
}

// seizeAfter ends the lock's holder, unless that has been heard from since.
func (n *node) seizeAfter(ctx context.Context, last time.Time) error {
	if err := n.FreeReserve(); err != nil {
		return err
	}
	return n.seize(ctx, journal.ByTimer, func(journal.Holder) lockAction {
		if journal.LastHeartbeat(n.Folder).Equal(last) {
			return evictHolder
		}
		return giveUp
	})
}

func (n *node) revertUnconfirmed(ctx context.Context) error {
	n.reverted.ByTimer = true
	current := n.Record.Current()
	if n.Record.Swap != nil && !current.Timed() {
		fmt.Fprintf(os.Stderr, "a restore of %s was cut off; putting its earlier data back\n", n.Record.Swap.Module)
		if err := n.readKeys(); err != nil {
			return err
		}
		n.secrets.expectApplied(n.Record.Applied())
		err := n.takeSwapBack(ctx, true)
		if unlock, lockErr := n.lockData(ctx); lockErr == nil { // which removes the restored copy
			unlock()
		}
		if err != nil {
			return errors.New(n.secrets.redact(err.Error())) // systemd tries again
		}
	}
	if !current.Timed() {
		if err := n.finishRestart(ctx); err != nil {
			fmt.Fprintln(os.Stderr, "a restart that was cut off couldn't be finished:", n.secrets.redact(err.Error()))
		}
		return n.disarmIfSettled(ctx)
	}
	if err := n.readKeys(); err != nil {
		return err
	}
	n.secrets.expectApplied(n.Record.Applied())
	fmt.Fprintf(os.Stderr, "release %d wasn't confirmed, and nothing was heard from Outfit for %s; reverting\n", current.Number, n.timing.Revert)
	reversion, err := n.revert(ctx, protocol.Revert{Release: current.ID})
	if err != nil {
		return err
	}
	for _, failure := range reversion.Failed {
		fmt.Fprintln(os.Stderr, "not restored:", failure)
	}
	return nil
}
