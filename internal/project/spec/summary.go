package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/outfit/outfit/internal/base/version"
	"github.com/outfit/outfit/internal/base/yamldoc"
)

// Summary is the part of module.yaml that resolving and searching need. Repositories keep
// it as JSON beside each archive, so that a version can be weighed without fetching it.
type Summary struct {
	Format      int             `json:"module"`
	Name        Name            `json:"name,omitempty" doc:"required"`
	Version     version.Version `json:"version,omitzero" doc:"required"`
	Type        ModuleType      `json:"type,omitempty"`
	Description string          `json:"description,omitempty" doc:"blank"`
	Tags        []string        `json:"tags,omitempty"`

	MinProvisioningVersion version.Version     `json:"min_provisioning_version,omitzero"`
	Dependencies           map[Name]Constraint `json:"dependencies,omitempty"`
	Provides               []Use               `json:"provides,omitempty"`
}

var summaryKeys = []string{"name", "version", "type", "description", "tags", "min_provisioning_version", "dependencies", "provides"}

// Unusable says why this Outfit can't install the module, or is empty.
func (s *Summary) Unusable() string {
	switch {
	case s.Format > Format:
		return fmt.Sprintf("is in format %d, which needs a newer Outfit", s.Format)
	case !s.MinProvisioningVersion.IsZero() && s.MinProvisioningVersion.Compare(version.MustParse(version.Outfit)) > 0:
		return fmt.Sprintf("needs Outfit %s or newer (this is %s)", s.MinProvisioningVersion, version.Outfit)
	default:
		return ""
	}
}

// DependencyNames returns the dependencies in the order in which they were written.
func (s *Summary) DependencyNames() []Name {
	return slices.SortedFunc(maps.Keys(s.Dependencies), func(a, b Name) int {
		first, second := s.Dependencies[a].At, s.Dependencies[b].At
		return cmp.Or(cmp.Compare(first.Line, second.Line), cmp.Compare(first.Column, second.Column), cmp.Compare(a, b))
	})
}

// Constraints returns the dependencies as they were written.
func (s *Summary) Constraints() map[string]string {
	written := map[string]string{}
	for name, constraint := range s.Dependencies {
		written[string(name)] = constraint.String()
	}
	return written
}

// ParseSummary reads those keys of a module.yaml and passes over the rest, which a newer
// Outfit may know. Of a newer format it reads only the number.
func ParseSummary(file string, data []byte, faults *yamldoc.Faults) Summary {
	summary := Summary{Format: Format, Type: defaultType}
	root := yamldoc.Parse(file, data, faults)
	if root == nil {
		return summary
	}
	if root.Has("module") {
		if format, _ := strconv.Atoi(root.Get("module").Text); format > Format { // ParseModule reports any other
			return Summary{Format: format}
		}
	}
	known := *root
	known.Pairs = slices.DeleteFunc(slices.Clone(root.Pairs), func(p yamldoc.Pair) bool { return !slices.Contains(summaryKeys, p.Key) })
	yamldoc.Decode(&yamldoc.Decoder{Faults: faults}, &known, &summary)
	return summary
}

// Constraint is a range of versions, and where it was written.
type Constraint struct {
	version.Constraint
	At yamldoc.Position
}

// Decode parses the range. Nothing at all means any version.
func (c *Constraint) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	c.At = n.At
	if n.Kind != yamldoc.Null {
		yamldoc.Decode(d, n, &c.Constraint)
	}
}

// Use is the name of a module or a provision, and where it was written.
type Use struct {
	Name Name
	At   yamldoc.Position
}

// Decode reads the name.
func (u *Use) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	u.At = n.At
	yamldoc.Decode(d, n, &u.Name)
}

// MarshalText writes the name.
func (u Use) MarshalText() ([]byte, error) { return []byte(u.Name), nil }

// UnmarshalText reads the name.
func (u *Use) UnmarshalText(text []byte) error { return u.Name.UnmarshalText(text) }
