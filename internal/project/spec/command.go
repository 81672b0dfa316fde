package spec

import (
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// Command is a program and its arguments. Users write a list, or a string for sh -c.
type Command []string

// Decode reads either form.
func (c *Command) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	if n.Kind == yamldoc.Text {
		*c = Command{"sh", "-c", n.Text}
	} else {
		yamldoc.Decode(d, n, (*[]string)(c))
	}
	switch {
	case n.Kind == yamldoc.Map:
	case len(*c) == 0, n.Kind == yamldoc.Text && strings.TrimSpace(n.Text) == "":
		d.Faults.Addf(n.At, "the command is empty")
	case slices.ContainsFunc(*c, func(word string) bool { return strings.ContainsRune(word, 0) }):
		d.Faults.Addf(n.At, "a command can't hold a NUL character")
	}
}

// Check is a `ready` check.
type Check struct {
	Command Command          `json:"command"`
	HTTP    resource.URL     `json:"http"`
	TCP     resource.Address `json:"tcp"`
}

// Validate checks that there is exactly one thing to probe.
func (*Check) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if len(slices.DeleteFunc([]string{"command", "http", "tcp"}, func(key string) bool { return !n.Has(key) })) != 1 {
		faults.Addf(n.At, "a check needs exactly one of command, http and tcp")
	}
}

// Declared returns the check as a declaration holds it. c may be nil.
func (c *Check) Declared() *resource.Check {
	if c == nil {
		return nil
	}
	return &resource.Check{Command: c.Command, HTTP: c.HTTP, TCP: c.TCP}
}
