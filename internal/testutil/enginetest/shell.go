package enginetest

import (
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// files is a set of paths.
type files map[string]bool

// notFound is a shell's exit status for an unknown command.
const notFound = 127

// run acts out a command, or `sh -c` with commands that "; " separates:
//
//	echo WORDS, echo $NAME, touch PATH, test -e PATH, test -e PATH && sleep SECONDS, exit STATUS, sleep SECONDS
//
// A sleep never ends, and makes stays true.
func (f *Fake) run(c *container, args, env []string, output io.Writer) (exitCode int, stays bool) {
	script := strings.Join(args, " ")
	if len(args) == 3 && path.Base(args[0]) == "sh" && args[1] == "-c" {
		script = args[2]
	}
	for command := range strings.SplitSeq(script, "; ") {
		exitCode = 0
		switch program, argument, _ := strings.Cut(command, " "); program {
		case "echo":
			env := slices.Concat(resource.Environ(c.spec.Env), env)
			words := os.Expand(argument, func(name string) string { return lookUp(name, env) })
			_, _ = fmt.Fprintln(output, words) // a shell goes on, too
		case "touch":
			f.touch(c, argument)
		case "test":
			p, _, thenSleeps := strings.Cut(strings.TrimPrefix(argument, "-e "), " && sleep ")
			if !f.exists(c, p) {
				exitCode = 1
			} else if thenSleeps {
				return 0, true
			}
		case "exit":
			return imagetest.Must(strconv.Atoi(argument)), false
		case "sleep":
			return 0, true
		default:
			exitCode = notFound
		}
	}
	return exitCode, false
}

func lookUp(name string, env []string) string {
	for _, variable := range slices.Backward(env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// Shell returns the command line of a script.
func Shell(script string) []string { return []string{"sh", "-c", script} }
