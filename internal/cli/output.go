package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project"
)

// jsonReport is a command's JSON document. Each embeds failure.
type jsonReport interface {
	fail(*errorReport)
}

// failure adds "error" to a report.
type failure struct {
	Error *errorReport `json:"error,omitempty"`
}

func (f *failure) fail(e *errorReport) { f.Error = e }

type errorReport struct {
	Message  string         `json:"message"`
	ExitCode int            `json:"exit_code"`
	Faults   yamldoc.Faults `json:"faults,omitempty"`
}

// print writes text for people. With --json, standard output is kept for the report.
func (a *app) print(text string) {
	if !a.json && !a.silent {
		_, err := io.WriteString(a.stdout, styleFor(a.stdout)(text))
		a.outputErr = cmp.Or(a.outputErr, err)
	}
}

func (a *app) printf(format string, args ...any) { a.print(fmt.Sprintf(format, args...)) }

// tell writes to standard error, where a failure has nowhere to be reported.
func (a *app) tell(text string) { _, _ = io.WriteString(a.stderr, styleFor(a.stderr)(text)) }

// writeReport prints the report if --json asks for it, and only once.
func (a *app) writeReport() {
	if a.json && !a.reported {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		a.outputErr = cmp.Or(a.outputErr, encoder.Encode(a.report))
		a.reported = true
	}
}

// writeDocument prints JSON in someone else's format, in place of a report.
func (a *app) writeDocument(document []byte) {
	_, err := a.stdout.Write(document)
	a.outputErr = cmp.Or(a.outputErr, err)
	a.reported = true
}

// writeOutput writes a document to a file that the user named, or for - prints it.
func (a *app) writeOutput(file string, document []byte) error {
	if file == "-" {
		a.writeDocument(document)
		return nil
	}
	path := project.FromHere(file)
	// Renaming over a link, a pipe or a device would replace it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, document, 0o644) //nolint:gosec // it holds no secret
	}
	err := atomicfile.WriteFile(path, document, 0o644)
	if cause, named := errors.AsType[*fs.PathError](err); named { // the path in it is a temporary file's
		return fmt.Errorf("writing %s: %w", file, cause.Err)
	}
	return err
}

// errorText leaves faults at the start of their lines, where editors look for a position.
func errorText(err error) string {
	message := err.Error()
	if faults, hasFaults := errors.AsType[*yamldoc.FaultsError](err); hasFaults {
		listed := faults.Error() + "\n"
		if message == faults.Error() {
			return listed + "error: " + text.Count(len(faults.Faults), "fault") + "\n"
		}
		if rest, leads := strings.CutPrefix(message, listed); leads {
			return listed + "error: " + rest + "\n"
		}
	}
	return "error: " + message + "\n"
}

// finish writes the report and the error, and returns the exit code.
func (a *app) finish(err error) int {
	code := a.exitStatus
	if err != nil {
		code = int(fault.KindOf(err))
		described := &errorReport{Message: err.Error(), ExitCode: code}
		described.Faults.Absorb(err)
		a.report.fail(described)
		a.tell(errorText(err))
	}
	if a.started || err != nil {
		a.writeReport()
	}
	if a.outputErr != nil && !errors.Is(a.outputErr, syscall.EPIPE) {
		a.tell("error: " + a.outputErr.Error() + "\n")
		return cmp.Or(code, int(fault.Failed))
	}
	return code
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// tableRow returns a line for aligned.
func tableRow(cells ...string) string { return strings.Join(cells, "\t") + "\n" }
