package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/fleet/operate"
	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project"
)

// A shell's exit statuses for a program that a signal has ended.
const (
	interruptedStatus = 128 + int(syscall.SIGINT)
	brokenPipeStatus  = 128 + int(syscall.SIGPIPE)
)

const aboutStreams = `
It gets a terminal if standard input and output are one. Otherwise input and output pass
unchanged. Outfit exits with the command's exit code. If the connection is lost, the command is ended.`

func (a *app) execCommand() *cobra.Command {
	return a.withCommandLine(protocol.Exec{}, &cobra.Command{
		Use:   "exec NODE MODULE[.ID] -- COMMAND...",
		Short: "Run a command in a container",
		Long:  "Run a command in a container, or in the first of its replicas that runs.\n" + aboutStreams,
		Example: "  outfit exec web1 shop -- sh\n" +
			"  outfit exec db1 postgres -- pg_dump -U postgres shop > shop.sql\n" +
			"  outfit exec db1 postgres -- psql -U postgres shop < shop.sql",
	})
}

func (a *app) runCommand() *cobra.Command {
	return a.withCommandLine(protocol.Exec{Throwaway: true}, &cobra.Command{
		Use:   "run NODE MODULE[.ID] -- COMMAND...",
		Short: "Run a command in a throwaway copy of a container",
		Long: "Run a command in a throwaway copy of a container, in place of its entrypoint. The copy has the same\n" +
			"image, environment, mounts and network. It publishes no port, and a deploy leaves it running.\n" + aboutStreams,
		Example: "  outfit run web1 shop -- bin/console\n  outfit run web1 shop.worker -- bin/import < products.csv",
	})
}

// withCommandLine makes a command run what follows its -- in a container.
func (a *app) withCommandLine(request protocol.Exec, command *cobra.Command) *cobra.Command {
	var noTerminal bool
	command.Args = requireCommandLine
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if a.json {
			return fault.Invalid.Errorf("the output is the command's own, so it doesn't go with --json")
		}
		request.Target, err = targetOf(args[1])
		if err != nil {
			return err
		}
		request.Args = args[2:]
		return a.exec(command.Context(), args[0], request, !noTerminal && isTerminal(a.stdin) && isTerminal(a.stdout))
	}
	command.Flags().StringVarP(&request.User, "user", "u", "", "run it as `USER[:GROUP]`, and not as the container's own")
	command.Flags().BoolVarP(&noTerminal, "no-tty", "T", false, "give it no terminal, even if there is one")
	return command
}

// requireCommandLine has no default, since a container's own command would start a second server on the same data.
func requireCommandLine(command *cobra.Command, args []string) error {
	const named = 2
	switch dash := command.ArgsLenAtDash(); {
	case len(args) < named || dash >= 0 && dash < named:
		return fmt.Errorf("%s needs a node and a module", command.Name())
	case len(args) == named || args[named] == "":
		return fmt.Errorf("%s needs a command, such as: outfit %[1]s %s %s -- sh", command.Name(), args[0], args[1])
	case dash != named: // or the command's flags would be taken for Outfit's
		return errors.New("the command must come after --")
	}
	for _, arg := range args[named:] {
		if !utf8.ValidString(arg) {
			return fmt.Errorf("the argument %q isn't UTF-8, so an engine would change it; pass it on standard input", arg)
		}
	}
	return nil
}

// targetOf reads MODULE[.ID].
func targetOf(word string) (protocol.Target, error) {
	module, id, hasID := strings.Cut(word, ".")
	if module == "" || hasID && id == "" {
		return protocol.Target{}, fault.Invalid.Errorf("%q is neither MODULE nor MODULE.ID", word)
	}
	return protocol.Target{Module: module, ID: id}, nil
}

func (a *app) exec(ctx context.Context, node string, request protocol.Exec, onTerminal bool) error {
	f, err := a.openBareFleet(ctx, project.WithState)
	if err != nil {
		return err
	}
	streams := engine.Streams{Stdin: inputOf{a.stdin}, Stdout: a.stdout, Stderr: a.stderr, Started: func() {}}
	if onTerminal {
		request.Term = os.Getenv("TERM")
		defer a.lendTerminal(&streams)()
	}
	a.exitStatus, err = operate.Exec(ctx, f, node, request, streams)
	switch {
	case err != nil && ctx.Err() != nil:
		a.exitStatus = interruptedStatus
	case errors.Is(err, syscall.EPIPE) && errors.Is(err, protocol.ErrOutput): // as in `outfit exec … | head`
		a.exitStatus = brokenPipeStatus
	default:
		return err
	}
	return nil
}

// inputOf takes a file that can't be read, which is what nohup gives a program, for an empty one.
type inputOf struct{ file *os.File }

func (i inputOf) Read(p []byte) (int, error) {
	n, err := i.file.Read(p)
	if errors.Is(err, syscall.EBADF) {
		return n, io.EOF
	}
	return n, err
}
