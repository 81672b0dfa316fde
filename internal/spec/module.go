package spec

import (
	"time"

	"github.com/outfit/outfit/internal/decl"
	"github.com/outfit/outfit/internal/document"
)

// Module is module.yaml.
type Module struct {
	Source  *document.Node `doc:"source"`
	Format  int            `json:"module"`
	Name    Name           `json:"name" doc:"required"`
	Version Version        `json:"version" doc:"required"`

	// These describe the module to its readers and decide nothing.
	Type        ModuleType `json:"type"`
	Description string     `json:"description" doc:"blank"`
	Author      string     `json:"author" doc:"blank"`
	License     string     `json:"license" doc:"blank"`
	Homepage    decl.URL   `json:"homepage" doc:"blank"`
	Repository  string     `json:"repository" doc:"blank"`
	Tags        []string   `json:"tags"`

	Settings *document.Node      `json:"settings"`
	Images   map[ImageName]Image `json:"images"`
	// Install stays undecoded until placeholders are filled, since one may stand for
	// a value of any type. Each entry then becomes a Resource.
	Install    []*document.Node `json:"install"`
	Timeout    decl.Duration    `json:"timeout"`
	RetryCount int              `json:"retry_count"`

	unbuiltModuleKeys
}

type unbuiltModuleKeys struct {
	MinProvisioningVersion document.Unbuilt `json:"min_provisioning_version"`
	Dependencies           document.Unbuilt `json:"dependencies"`
	Provides               document.Unbuilt `json:"provides"`
	Requires               document.Unbuilt `json:"requires"`
	Optional               document.Unbuilt `json:"optional"`
	Conflicts              document.Unbuilt `json:"conflicts"`
	Resources              document.Unbuilt `json:"resources"`
	OSSupport              document.Unbuilt `json:"os_support"`
	ArchSupport            document.Unbuilt `json:"arch_support"`
	Platforms              document.Unbuilt `json:"platforms"`
	K8sVersions            document.Unbuilt `json:"k8s_versions"`
	Listens                document.Unbuilt `json:"listens"`
	Serves                 document.Unbuilt `json:"serves"`
	Grants                 document.Unbuilt `json:"grants"`
	Receives               document.Unbuilt `json:"receives"`
	LoginLimit             document.Unbuilt `json:"login_limit"`
	OwnSecrets             document.Unbuilt `json:"own_secrets"`
	Contributes            document.Unbuilt `json:"contributes"`
	Binds                  document.Unbuilt `json:"binds"`
	Secrets                document.Unbuilt `json:"secrets"`
	Slug                   document.Unbuilt `json:"slug"`
	Accesses               document.Unbuilt `json:"accesses"`
	Certificate            document.Unbuilt `json:"certificate"`
	Filtering              document.Unbuilt `json:"filtering"`
	Computed               document.Unbuilt `json:"computed"`
	Phases                 document.Unbuilt `json:"phases"`
	Revert                 document.Unbuilt `json:"revert"`
	ReadinessProbe         document.Unbuilt `json:"readiness_probe"`
	HealthChecks           document.Unbuilt `json:"health_checks"`
}

// ModuleType is a label for the kind of thing that a module installs.
type ModuleType string

// UnmarshalText validates the label.
func (t *ModuleType) UnmarshalText(text []byte) error {
	word, err := oneOf(text, "module type", "taskserv", "provider", "cluster")
	*t = ModuleType(word)
	return err
}

// Validate checks what the keys' types don't.
func (m *Module) Validate(n *document.Node, faults *document.Faults) {
	if m.Settings != nil && m.Settings.Kind != document.Map {
		faults.Addf(m.Settings.At, "expected a map of settings, found %s", m.Settings.Kind)
		m.Settings = nil
	}
	if m.Timeout == 0 {
		faults.Addf(n.Where("timeout"), "the timeout must be more than 0")
	}
}

// ParseModule reads module.yaml. The result holds as much as was valid, and is nil
// only if nothing could be read.
func ParseModule(file string, data []byte, faults *document.Faults) *Module {
	root := parseFormat(file, data, "module", faults)
	if root == nil {
		return nil
	}
	m := &Module{Format: Format, Type: "taskserv", Timeout: decl.Duration(10 * time.Minute), RetryCount: 3}
	document.Decode(&document.Decoder{Faults: faults}, root, m)
	return m
}
