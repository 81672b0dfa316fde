package resource

import "strings"

// Service is a systemd unit, enabled and running. Unit is its text, if Outfit owns that.
type Service struct {
	Name UnitName `json:"name" doc:"required"`
	Unit string   `json:"unit,omitempty"`
}

// Type returns "service".
func (*Service) Type() string { return "service" }

func (*Service) class() Class { return Installed }

func (s *Service) subject() string { return string(s.Name) }

func (s *Service) identity() string { return string(s.Name) }

func (s *Service) path() (Path, bool) { return s.Name.UnitPath(), s.Unit != "" }

func (s *Service) text() (string, bool) { return s.Unit, true }

func (*Service) textKeys() []string { return []string{"unit"} }

func (*Service) mayCreate(Path) bool { return true }

// RunsEngine reports whether the unit is one of Docker's, containerd's or Podman's.
func (s *Service) RunsEngine() bool {
	name, _, _ := strings.Cut(string(s.Name), ".")
	return name == "docker" || name == "containerd" || name == "podman"
}
