package change

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// The filter knows only the published ports. So the process that holds its copy also holds a table
// that closes the spare ports, or `nft flush ruleset` would open a way round the filter.

const (
	heldPatience = 20 * time.Second
	heldPause    = 10 * time.Millisecond
)

// holdSpares writes the file on a node with no filter too, since that may get one while its replicas run on.
func (n *Node) holdSpares(ctx context.Context) error {
	script, mark := resource.SparesScript(n.allRedirects())
	if n.textAt(machine.HeldSparesPath) == script {
		return nil
	}
	if script == "" {
		if _, err := n.tellHolder("delete table " + resource.SparesTable); err != nil {
			return err
		}
		_, err := n.Host.Remove(machine.HeldSparesPath)
		return err
	}
	if err := n.writeOwnFile(machine.HeldSparesPath, script); err != nil {
		return err
	}
	if told, err := n.tellHolder(fmt.Sprintf("include %q", machine.HeldSparesPath)); !told {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, heldPatience)
	defer cancel()
	for !n.tableHas(ctx, resource.SparesTable, mark) {
		if interrupt.Sleep(ctx, heldPause) != nil {
			return fmt.Errorf("%s didn't load %s; see its log", machine.HeldFilterUnit, machine.HeldSparesPath)
		}
	}
	return nil
}

// tellHolder gives a command to the nft that holds the filter's copy, if one runs. That gives no answer.
func (n *Node) tellHolder(command string) (told bool, _ error) {
	pipe, err := os.OpenFile(n.real(machine.HeldInput), os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENXIO) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, err = fmt.Fprintln(pipe, command)
	err = errors.Join(err, pipe.Close())
	return err == nil, err
}
