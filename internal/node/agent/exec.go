package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/node/resource"
)

// exec runs a user's command in a container or in a copy of it, and returns the command's exit status.
func (n *node) exec(ctx context.Context, request protocol.Exec) (*int, error) {
	if len(request.Args) == 0 {
		return nil, fault.Invalid.Errorf("there is no command to run")
	}
	r, err := n.containerOf(request.Target)
	if err != nil {
		return nil, err
	}
	command := engine.Command{Args: request.Args, User: request.User}
	if request.Term != "" {
		command.Env = []string{"TERM=" + request.Term}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	streams := n.attach(ctx, request.Window)
	defer n.command.Store(nil)
	run := n.execInside
	if request.Throwaway {
		run = n.execInThrowaway
	}
	status, err := run(ctx, r, command, streams)
	if failure, neverRan := errors.AsType[engine.StartError](err); neverRan {
		n.emit(protocol.Event{Note: failure.Reason})
		return new(failure.ExitStatus()), nil
	} else if err != nil {
		return nil, fmt.Errorf("container %s: %w", r.ID, err)
	}
	return &status, nil
}

func (n *node) execInside(ctx context.Context, r resource.Resource, command engine.Command, streams engine.Streams) (int, error) {
	name, err := n.runningContainer(ctx, r)
	if err != nil {
		return 0, err
	}
	if name == "" {
		return 0, fault.WithHint(errors.New("it isn't running"), "`outfit logs` may say why; `outfit run` takes a copy of it, which needs no running one")
	}
	e, err := n.Engine(ctx)
	if err != nil {
		return 0, err
	}
	return e.ExecAttached(ctx, name, command, streams)
}
