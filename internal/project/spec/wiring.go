package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// DefaultLoginLimit is the longest login that a provider takes, unless it says otherwise.
const DefaultLoginLimit = 63

// Wiring is the keys that connect a module to others. What may hold placeholders stays undecoded.
type Wiring struct {
	Listens     []*yamldoc.Node        `json:"listens"`
	Serves      map[Name]*yamldoc.Node `json:"serves"`
	Contributes map[Name]*yamldoc.Node `json:"contributes"`
	Accepts     map[Name]AcceptedKeys  `json:"accepts"`
	LoginLimit  int                    `json:"login_limit"`
	Slug        Slug                   `json:"slug"`
	Computed    Generator              `json:"computed"`

	// These become Places.
	Grants          *yamldoc.Node `json:"grants"`
	Receives        *yamldoc.Node `json:"receives"`
	ReceivesSecrets *yamldoc.Node `json:"receives_secrets"`
	OwnSecrets      *yamldoc.Node `json:"own_secrets"`
	Binds           *yamldoc.Node `json:"binds"`
	Secrets         *yamldoc.Node `json:"secrets"`
	Accesses        *yamldoc.Node `json:"accesses"`
	Certificate     *yamldoc.Node `json:"certificate"`
	Filtering       *yamldoc.Node `json:"filtering"`
}

// Places are where a module wants what Outfit generates for it, with placeholders filled.
type Places struct {
	Source          *yamldoc.Node          `doc:"source"`
	Grants          map[Name]Private       `json:"grants"`
	Receives        map[Name]resource.Path `json:"receives"`
	ReceivesSecrets map[Name]Private       `json:"receives_secrets"`
	OwnSecrets      map[ID]OwnSecret       `json:"own_secrets"`
	Binds           map[Name]resource.Path `json:"binds"`
	Secrets         map[Name]Private       `json:"secrets"`
	Accesses        []Access               `json:"accesses"`
	Certificate     Certificate            `json:"certificate"`
	Filtering       Filtering              `json:"filtering"`
}

// Filtering is where a module wants the machine's firewall rules written.
type Filtering struct {
	Into resource.Path `json:"into" doc:"required"`
}

var placeKeys = []string{"grants", "receives", "receives_secrets", "own_secrets", "binds", "secrets", "accesses", "certificate", "filtering"}

// Places fills those keys and reads them.
func (m *Module) Places(fill func(*yamldoc.Node) *yamldoc.Node, faults *yamldoc.Faults) *Places {
	written := &yamldoc.Node{Kind: yamldoc.Map, At: m.Source.At}
	for _, pair := range m.Source.Pairs {
		if slices.Contains(placeKeys, pair.Key) {
			written.Pairs = append(written.Pairs, pair)
		}
	}
	return decoded(&yamldoc.Decoder{Faults: faults}, fill(written), &Places{})
}

// Private is a file that holds a secret: PATH, or {path, owner, group, mode}.
type Private struct {
	Path resource.Path `json:"path" doc:"required"`
	Mode resource.Mode `json:"mode"`
	resource.Ownership
}

// PrivateMode is the default of a file that holds a secret.
const PrivateMode resource.Mode = 0o600

// Decode reads either form.
func (p *Private) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	p.Mode = PrivateMode
	if n.Kind == yamldoc.Map {
		yamldoc.DecodeFields(d, n, p)
	} else {
		yamldoc.Decode(d, n, &p.Path)
	}
}

// OwnSecret is a secret that only its module holds.
type OwnSecret struct {
	Path resource.Path `json:"path"`
	Mode resource.Mode `json:"mode"`
	resource.Ownership
	Shared   bool `json:"shared"`
	Supplied bool `json:"supplied"`
	Escrow   bool `json:"escrow"`
}

// Decode reads a path, a map, or nothing.
func (s *OwnSecret) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	s.Mode = PrivateMode
	s.Escrow = true
	if n.Kind == yamldoc.Text {
		yamldoc.Decode(d, n, &s.Path)
		return
	}
	yamldoc.DecodeFields(d, n, s)
	for _, key := range []string{"mode", "owner", "group"} {
		if n.Has(key) && !n.Has("path") {
			d.Faults.Addf(n.Where(key), "%s is for the secret's file, and there is no path", key)
		}
	}
	if s.Supplied && n.Has("shared") && !s.Shared {
		d.Faults.Addf(n.Where("shared"), "a supplied secret is always the same on every node")
	}
}

// File returns where the secret is written.
func (s OwnSecret) File() Private { return Private{s.Path, s.Mode, s.Ownership} }

// Access is an entry of a module's accesses.
type Access struct {
	resource.Access
	// Shared means that someone else's containers write there too.
	Shared bool `json:"shared"`
}

// Decode reads a path, or a map.
func (a *Access) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	a.Mode = resource.Read
	if n.Kind == yamldoc.Text {
		yamldoc.Decode(d, n, &a.Path)
	} else {
		yamldoc.DecodeFields(d, n, a)
	}
}

// Certificate is where a module wants the node's certificate, its key and the CA's certificate.
type Certificate struct {
	Into      resource.Path `json:"into"`
	Key       Private       `json:"key"`
	Authority resource.Path `json:"authority"`
}

// Validate refuses what would write nothing of use.
func (*Certificate) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if !n.Has("into") && (n.Has("key") || !n.Has("authority")) {
		faults.Addf(n.At, "a certificate needs into, or authority alone")
	}
}

// Slug stands for a module's name in its login.
type Slug string

// UnmarshalText validates the slug.
func (s *Slug) UnmarshalText(text []byte) error {
	if !labelPattern.MatchString(strings.ReplaceAll(string(text), "_", "-")) {
		return fmt.Errorf("the slug %q must be lower-case letters and digits, with - or _ between them", text)
	}
	*s = Slug(text)
	return nil
}

// Generator names what supplies a module's install list for each node.
type Generator string

// Overlay joins nodes with WireGuard.
const Overlay Generator = "overlay"

// UnmarshalText refuses one that this Outfit lacks.
func (g *Generator) UnmarshalText(text []byte) error {
	return setOneOf(g, text, "generator")
}

// Words returns the choices.
func (Generator) Words() []string { return []string{string(Overlay)} }

// Asks returns the provisions that the module requires, and then the optional ones.
func (m *Module) Asks() []Name {
	var asked []Name
	for _, use := range slices.Concat(m.Requires, m.Optional) {
		asked = append(asked, use.Name)
	}
	return asked
}

// validateWiring refuses keys that would do nothing.
func (m *Module) validateWiring(n *yamldoc.Node, faults *yamldoc.Faults) {
	for _, key := range []string{"serves", "accepts", "grants", "receives"} {
		refuseOthers(n.Get(key), m.Offers(), key+" names %q, which the module doesn't provide%s", faults)
	}
	for _, key := range []string{"contributes", "binds", "secrets"} {
		refuseOthers(n.Get(key), m.Asks(), key+" names %q, which is under neither requires nor optional%s", faults)
	}
	for _, pair := range m.OwnSecrets.Entries() {
		if slices.Contains(m.Asks(), Name(pair.Key)) {
			faults.Addf(pair.At, "${secret:%s} could mean this or the provision; rename the secret", pair.Key)
		}
	}
	m.validateAccepts(n, faults)
	if n.Has("login_limit") && m.LoginLimit == 0 {
		faults.Addf(n.Where("login_limit"), "login_limit must be more than 0")
	}
	m.LoginLimit = cmp.Or(m.LoginLimit, DefaultLoginLimit)
	if m.Computed != "" && len(m.Install) > 0 {
		faults.Addf(n.Where("install"), "the generator %s supplies the install list; put these in a module that depends on this one", m.Computed)
	}
}

func refuseOthers(written *yamldoc.Node, known []Name, format string, faults *yamldoc.Faults) {
	var names []string
	for _, name := range known {
		names = append(names, string(name))
	}
	for _, pair := range written.Entries() {
		if !slices.Contains(names, pair.Key) && !yamldoc.IsExtension(pair.Key) {
			faults.Addf(pair.At, format, pair.Key, text.Suggest(pair.Key, names))
		}
	}
}
