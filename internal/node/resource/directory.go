package resource

// Directory is a folder. A mode or owner that isn't stated is left as found.
type Directory struct {
	Path Path  `json:"path" doc:"required"`
	Mode *Mode `json:"mode,omitempty"`
	Ownership
	Keep bool `json:"keep,omitempty"`
}

// Type returns "directory".
func (*Directory) Type() string { return "directory" }

func (*Directory) class() Class { return Installed }

func (d *Directory) subject() string { return string(d.Path) }

func (d *Directory) path() (Path, bool) { return d.Path, true }

func (d *Directory) ownership() Ownership { return d.Ownership }

func (d *Directory) mayCreate(p Path) bool { return d.Path.Within(p) }
