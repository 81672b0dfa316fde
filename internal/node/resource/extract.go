package resource

import "fmt"

// Extract is a file or tree out of an image.
type Extract struct {
	Image Image  `json:"image"`
	Src   string `json:"src"`
	Path  Path   `json:"path"`
}

// Type returns "extract".
func (*Extract) Type() string { return "extract" }

func (*Extract) class() Class { return Installed }

func (e *Extract) subject() string { return fmt.Sprintf("%s from %s:%s", e.Path, e.Image.Name, e.Src) }

func (e *Extract) path() (Path, bool) { return e.Path, true }

func (e *Extract) image() (Image, bool) { return e.Image, true }

func (e *Extract) mayCreate(p Path) bool { return e.Path.Within(p) || p.Within(e.Path) }
