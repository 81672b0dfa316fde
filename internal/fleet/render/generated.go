package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/fleet/mesh"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

const (
	generatedNote = "Written by Outfit. Don't edit it: the next apply undoes that."

	publicMode resource.Mode = 0o644
)

// addGenerated adds what precedes the module's own resources.
func (m *installer) addGenerated() {
	places := m.places
	if into := places.Filtering.Into; into != "" {
		m.generate("filtering", m.sourceOf("filtering", ""), m.publicFile(into, m.rules))
	}
	m.addCertificate()
	for _, name := range slices.Sorted(maps.Keys(places.OwnSecrets)) {
		if file := places.OwnSecrets[name].File(); file.Path != "" {
			m.addSecretFile("own-secret-"+string(name), m.sourceOf("own_secrets", string(name)), string(name), file)
		}
	}
	for place, access := range places.Accesses {
		if access.Shared && m.declaresFolder(resource.Path(access.Path)) {
			continue // the module makes the folder itself, and only says that it is shared
		}
		m.generate(fmt.Sprintf("access-%d", place+1), places.Source.Get("accesses").Items[place], &access.Access)
	}
	for _, provision := range slices.Sorted(maps.Keys(places.Secrets)) {
		id := "secret-" + string(provision)
		if b := m.bindings[provision]; b == nil || m.awaitsRecordKey(b) {
			m.omit(id)
			continue
		}
		m.addSecretFile(id, m.sourceOf("secrets", string(provision)), string(provision), places.Secrets[provision])
	}
	grants := map[spec.Name][]string{}
	for _, provision := range slices.Sorted(maps.Keys(places.Grants)) {
		grants[provision] = m.addGrants(provision)
	}
	for _, provision := range slices.Sorted(maps.Keys(places.ReceivesSecrets)) {
		m.addReceivedSecrets(provision)
	}
	for _, provision := range slices.Sorted(maps.Keys(places.Binds)) {
		id := "binding-" + string(provision)
		b := m.bindings[provision]
		if b == nil {
			m.omit(id)
			continue
		}
		file := m.publicFile(places.Binds[provision], asJSON(m.bindingFile(b)))
		m.generate(id, m.sourceOf("binds", string(provision)), file)
	}
	for _, provision := range slices.Sorted(maps.Keys(places.Receives)) {
		content := asJSON(map[string]any{
			"contributions": 1,
			"requirement":   provision,
			"generated":     generatedNote,
			"given":         m.consumerList(provision),
		})
		file := m.publicFile(places.Receives[provision], content)
		id := m.generate("received-"+string(provision), m.sourceOf("receives", string(provision)), file)
		m.setRole(id, resource.Role{Kind: resource.ConsumerList})
		m.aliases[id] = append(grants[provision], id)
	}
}

// generate adds a resource, and returns its whole id.
func (m *installer) generate(id string, source *yamldoc.Node, body resource.Body) string {
	id = string(m.Module) + "." + id
	m.add(source, resource.Resource{ID: id, Body: body})
	return id
}

func (n *node) setRole(id string, role resource.Role) {
	if n.out.Roles == nil {
		n.out.Roles = map[string]resource.Role{}
	}
	n.out.Roles[id] = role
}

func (m *installer) sourceOf(key, name string) *yamldoc.Node {
	return cmp.Or(m.places.Source.Get(key).Get(name), m.places.Source.Get(key), m.places.Source)
}

func (m *installer) publicFile(path resource.Path, content string) *resource.File {
	file := &resource.File{Path: path, Mode: publicMode}
	m.setContent(file, content)
	return file
}

// omit lets restart_on name a generated resource that this node doesn't get.
func (m *installer) omit(id string) { m.aliases[m.Qualify(id)] = nil }

func (m *installer) addCertificate() {
	wanted, known := m.places.Certificate, m.fleet.State
	if wanted.Into != "" {
		m.out.Certificate = true
		content := m.orStandIn(known.Nodes[m.name].Certificate, "a certificate for "+mesh.NameOf(m.name))
		id := m.generate("certificate", m.sourceOf("certificate", "into"), m.publicFile(wanted.Into, content))
		m.setRole(id, resource.Role{Kind: resource.Certificate})
		if wanted.Key.Path != "" {
			key := privateFile(wanted.Key, m.nodeKey("certificate-key", resource.TLSKey))
			m.aliases[id] = []string{id, m.generate("certificate-key", m.sourceOf("certificate", "key"), key)}
		}
	}
	if wanted.Authority != "" {
		m.out.Authority = true
		content := m.orStandIn(known.Authority.Certificate, "the project's authority")
		id := m.generate("authority", m.sourceOf("certificate", "authority"), m.publicFile(wanted.Authority, content))
		m.setRole(id, resource.Role{Kind: resource.Certificate})
	}
}

func (m *installer) orStandIn(content, what string) string {
	m.out.Provisional = m.out.Provisional || content == ""
	return cmp.Or(content, fmt.Sprintf("(%s, which the apply issues)\n", what))
}

func (m *installer) addGrants(provision spec.Name) (ids []string) {
	folder := m.places.Grants[provision]
	source := m.sourceOf("grants", string(provision))
	// Two provisions may name one folder, and so may the module's own list.
	if !m.declaresFolder(folder.Path) {
		id := m.generate("grants-"+string(provision), source, &resource.Directory{Path: folder.Path})
		m.setRole(id, resource.Role{Kind: resource.GrantFolder})
	}
	for _, b := range slices.CompactFunc(m.listed(provision), func(a, b *binding) bool { return a.consumer == b.consumer }) {
		file := folder
		file.Path = m.grantPath(b)
		secret := m.want(string(provision), b.credential())
		name := fmt.Sprintf("grant-%s:%s.%s", provision, b.consumer.Node, b.consumer.Module)
		id := m.generate(name, source, privateFile(file, secret))
		m.setRole(id, resource.Role{Kind: resource.Grant, Grantee: string(b.consumer.Node)})
		ids = append(ids, id)
	}
	return ids
}

// listed returns a provision's consumers. One whose login is changing is there under both.
func (m *installer) listed(provision spec.Name) []*binding {
	return slices.DeleteFunc(slices.Clone(m.consumersOf[provision]), func(b *binding) bool { return b.leaving && !m.withLeavingConsumers })
}

func (m *installer) declaresFolder(path resource.Path) bool {
	quiet := *m.filler
	quiet.faults = new(yamldoc.Faults)
	for _, entry := range m.module.Install {
		if !entry.Has("path") {
			continue
		}
		var written resource.Path
		err := written.UnmarshalText([]byte(quiet.fillPlain(entry.Get("path")).Text))
		if err == nil && written == path {
			return true
		}
	}
	return slices.ContainsFunc(m.out.Resources, func(r resource.Resource) bool {
		folder, isFolder := r.Body.(*resource.Directory)
		return isFolder && folder.Path == path && r.Module() == string(m.Module)
	})
}

func (m *installer) grantPath(b *binding) resource.Path {
	return resource.Path(fmt.Sprintf("%s/%s.%s.secret", m.places.Grants[b.Provision].Path, b.consumer.Node, b.consumer.Module))
}

// bindingFile returns what a consumer is told.
func (m *installer) bindingFile(b *binding) map[string]any {
	fleet := m.fleet
	file := map[string]any{
		"binding":   1,
		"provision": string(b.Provision),
		"serves":    fleet.serves(b, m.node.faults).Values(),
		"generated": generatedNote,
	}
	for key, value := range fleet.endpoints(b) {
		file[key] = value
	}
	if secret, asked := m.places.Secrets[b.Provision]; asked && !m.awaitsRecordKey(b) {
		file["secret"] = m.Root + string(secret.Path)
	}
	if b.provider == nil {
		file["record"] = true
	}
	if m.manages(b) {
		own := fleet.State.Nodes[m.name]
		file["public_key"] = cmp.Or(own.Keys.Age, unenrolled(m.name))
		m.out.Provisional = m.out.Provisional || !own.Enrolled()
	}
	return file
}

// consumerList returns what a provider is told.
func (m *installer) consumerList(provision spec.Name) []map[string]any {
	given := []map[string]any{}
	for _, b := range m.listed(provision) {
		entry := map[string]any{
			"from":   string(b.consumer.Module),
			"node":   string(b.consumer.Node),
			"at":     m.fleet.hostName(b.consumer.Node),
			"values": b.values.Values(),
		}
		if b.granted() {
			entry["as"] = string(b.login)
			entry["secret"] = m.Root + string(m.grantPath(b))
		}
		given = append(given, entry)
	}
	return given
}

func asJSON(values map[string]any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(values); err != nil {
		panic(err) // they are text, numbers, lists and maps
	}
	return out.String()
}
