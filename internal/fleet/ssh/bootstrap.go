package ssh

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/resource"
)

const (
	agentHome = string(resource.StateFolder)
	// marker starts the script's lines, among whatever a login script prints.
	marker         = "outfit-bootstrap:"
	maxLoginOutput = 1 << 20
)

// ErrFresh means that nothing was ever applied to the node, and that it was left untouched.
var ErrFresh = errors.New("nothing has been applied to the node")

// FreshError is ErrFresh, with what the node's shell has told.
type FreshError struct {
	// Architecture is as Go names it.
	Architecture string
}

func (FreshError) Error() string { return ErrFresh.Error() }
func (FreshError) Unwrap() error { return ErrFresh }

var architectures = map[string]string{
	"x86_64":      "amd64",
	"aarch64":     "arm64",
	"armv7l":      "arm",
	"i686":        "386",
	"loongarch64": "loong64",
}

// Options say how the agent is started.
type Options struct {
	Agents *Agents
	// UnlessFresh ends with ErrFresh rather than put the agent on a node that has no record.
	UnlessFresh bool
	// Anew logs in again even if the user's ssh shares connections.
	Anew bool
	// Transfer announces that the agent is being sent.
	Transfer func(size int64) progress.Transfer
}

// bootstrap returns a script that says what the machine is, takes the agent if it lacks
// one with the hash that it is told, and becomes that agent. On a full disk, the reserve and other agents make room for it.
// The script is one line with no single quote, backslash or exclamation mark, so that any login shell passes it on unchanged.
func bootstrap(home string) string {
	return strings.NewReplacer("\n", " ", "\t", "", "HOME", home, "LEDGER", journal.RecordFile, "RESERVE", journal.ReserveFile, "MARKER", marker).Replace(`set -e;
		state=fresh; if [ -e "HOME/LEDGER" ]; then state=applied; fi;
		echo; echo MARKER $(uname -s) $(uname -m) $state;
		read -r sum size || exit 0;
		agent="HOME/agent/$sum";
		intact() { [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$sum  -" ]; };
		intact "$agent" || (
			umask 077; part="$agent.$$"; trap "rm -f $part" EXIT;
			mkdir -p "HOME/agent" || exit 1;
			find "HOME/agent" -type f -mtime +7 -exec rm -f {} +;
			room=$((size / 1024 + 64));
			fits() { set -- $(df -Pk "HOME" 2>/dev/null | tail -n 1); [ "${4:-$room}" -ge "$room" ]; };
			fits || truncate -c -s "-${room}K" "HOME/RESERVE" 2>/dev/null || true;
			fits || rm -f "HOME/RESERVE" "HOME"/agent/*;
			echo MARKER send;
			head -c "$size" >"$part" || exit 1;
			intact "$part" || { echo the agent arrived damaged >&2; exit 1; };
			chmod 700 "$part" && mv "$part" "$agent"
		);
		echo MARKER ready;
		export SSH_CONNECTION="$1"; exec "$agent" agent`)
}

// asRoot hands on SSH_CONNECTION, which sudo would drop.
func asRoot(script string) string {
	return `sh -c 'set -- sh -c "$0" outfit "$SSH_CONNECTION"; if [ "$(id -u)" = 0 ]; then exec "$@"; fi; exec sudo -n "$@"' '` + script + `'`
}

func start(ctx context.Context, options Options, program string, args ...string) (io.ReadWriteCloser, error) {
	conn, err := startProcess(ctx, program, args...)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })() // which ends the handshake
	if err = handshake(conn, options); err == nil {
		return conn, nil
	}
	exitErr := conn.Close()
	_, lost := errors.AsType[lostError](err)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !lost || exitErr == nil:
		return nil, err
	case strings.Contains(conn.stderr.String(), "sudo"):
		return nil, fault.WithHint(exitErr, "Outfit needs root there: connect as root, or let this user run sudo with no password")
	default:
		return nil, exitErr
	}
}

// lostError is a failure of the stream, which the process's own exit explains better.
type lostError struct{ error }

func handshake(conn *process, options Options) error {
	facts, err := conn.expect()
	if err != nil {
		return err
	}
	if len(facts) != 3 || facts[0] != "Linux" {
		return fmt.Errorf("a node must run Linux, and this one says %q", strings.Join(facts, " "))
	}
	architecture := cmp.Or(architectures[facts[1]], facts[1])
	if facts[2] == "fresh" && options.UnlessFresh {
		return FreshError{Architecture: architecture}
	}
	agent, err := options.Agents.For(architecture)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(conn, "%s %d\n", agent.digest.Encoded(), len(agent.program)); err != nil {
		return lostError{err}
	}
	answer, err := conn.expect()
	if err != nil || !slices.Equal(answer, []string{"send"}) {
		return err
	}
	transfer := options.Transfer(int64(len(agent.program)))
	defer transfer.Done()
	if _, err := io.Copy(conn, io.TeeReader(bytes.NewReader(agent.program), transfer)); err != nil {
		return lostError{err}
	}
	_, err = conn.expect()
	return err
}

// expect returns the words of the script's next line.
func (p *process) expect() ([]string, error) {
	for skipped := 0; skipped < maxLoginOutput; {
		line, err := p.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, lostError{fmt.Errorf("the node's shell ended before the agent started: %w", err)}
		}
		if words, ours := strings.CutPrefix(string(line), marker); ours {
			return strings.Fields(words), nil
		}
		skipped += len(line)
	}
	return nil, errors.New("the node's login script doesn't stop printing")
}
