package resource

import (
	"fmt"
	"strings"
)

// Access is a path that a module uses and that Outfit never manages.
type Access struct {
	Path Location   `json:"path" doc:"required"`
	Mode AccessMode `json:"mode"`
}

// AccessMode is what a module does at a path.
type AccessMode string

// The modes.
const (
	Read  AccessMode = "read"
	Write AccessMode = "write"
)

// Words returns the modes.
func (AccessMode) Words() []string { return []string{string(Read), string(Write)} }

// UnmarshalText validates the mode.
func (m *AccessMode) UnmarshalText(text []byte) error {
	*m = AccessMode(strings.ToLower(string(text)))
	if *m != Read && *m != Write {
		return fmt.Errorf("an access's mode is read or write, not %q", text)
	}
	return nil
}

// Type returns "access".
func (*Access) Type() string { return "access" }

func (*Access) class() Class { return Precondition }

func (a *Access) subject() string { return fmt.Sprintf("%s, to %s", a.Path, a.Mode) }
