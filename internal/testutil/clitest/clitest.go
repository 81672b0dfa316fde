// Package clitest runs programs for tests, and checks how they ended.
package clitest

import (
	"bytes"
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// Result is how a program ended.
type Result struct {
	t              *testing.T
	Code           int
	Stdout, Stderr string
}

// Run runs cmd to its end, whatever its exit code.
func Run(t *testing.T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited && !errors.Is(err, exec.ErrWaitDelay) {
		t.Errorf("%s: %v", cmd.Path, err)
	}
	return Result{t, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Execute runs a program in the test's own folder and environment.
func Execute(t *testing.T, program string, args ...string) Result {
	t.Helper()
	return Run(t, exec.CommandContext(t.Context(), program, args...))
}

func (r Result) String() string { return r.Stdout + r.Stderr }

// Exits ends the test unless the program ended with code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("exit code %d, want %d:\n%s", r.Code, code, r)
	}
	return r
}

// Says checks that the output has each text.
func (r Result) Says(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.String(), text) {
			r.t.Errorf("the output lacks %q:\n%s", text, r)
		}
	}
	return r
}

// Lacks checks that the output doesn't have text.
func (r Result) Lacks(text string) {
	r.t.Helper()
	if strings.Contains(r.String(), text) {
		r.t.Errorf("the output has %q:\n%s", text, r)
	}
}

// Verdicts checks those of a --json document, in the order of the images' names.
func (r Result) Verdicts(want ...string) Result {
	r.t.Helper()
	var got []string
	for _, i := range Decode[struct{ Images []struct{ Verdict string } }](r).Images {
		got = append(got, i.Verdict)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("the verdicts are %v, want %v:\n%s", got, want, r)
	}
	return r
}

// Decode returns the JSON document on standard output.
func Decode[T any](r Result) (document T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), &document); err != nil {
		r.t.Fatalf("%v:\n%s", err, r)
	}
	return document
}
