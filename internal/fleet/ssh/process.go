package ssh

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/outfit/outfit/internal/base/tail"
)

// exitTimeout is how long a process gets to end by itself once its input has closed.
// An agent that outlives it finishes its step and then ends too.
const exitTimeout = 5 * time.Second

// process is a child whose standard input and output are a connection.
type process struct {
	*bufio.Reader
	io.Writer
	stderr tail.Buffer
	close  func() error
}

func startProcess(ctx context.Context, program string, args ...string) (*process, error) {
	// The connection outlives the call that opens it.
	ctx, kill := context.WithCancel(context.WithoutCancel(ctx))
	output, outputEnd, err := os.Pipe()
	if err != nil {
		kill()
		return nil, err
	}
	defer outputEnd.Close()
	p := &process{Reader: bufio.NewReaderSize(output, 64<<10)}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout = outputEnd
	cmd.Stderr = &p.stderr
	cmd.WaitDelay = time.Second
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, errors.Join(err, output.Close())
	}
	p.Writer = input
	p.close = sync.OnceValue(func() error {
		defer kill()
		defer output.Close()
		defer time.AfterFunc(exitTimeout, kill).Stop()
		_ = input.Close() // the exit status says what there is to say
		if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return p.stderr.Explain(fmt.Errorf("%s: %w", program, err))
		}
		return nil
	})
	return p, nil
}

// Close ends the process, and returns how it failed if it did.
func (p *process) Close() error { return p.close() }
