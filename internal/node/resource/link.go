package resource

import "fmt"

// Link is a symbolic link.
type Link struct {
	Path   Path       `json:"path" doc:"required"`
	Target LinkTarget `json:"target" doc:"required"`
}

// Type returns "link".
func (*Link) Type() string { return "link" }

func (*Link) class() Class { return Installed }

func (l *Link) subject() string { return fmt.Sprintf("%s -> %s", l.Path, l.Target) }

func (l *Link) path() (Path, bool) { return l.Path, true }

func (l *Link) mayCreate(p Path) bool { return l.Path.Within(p) || p.Within(l.Path) }
