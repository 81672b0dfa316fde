package render

import (
	"fmt"
	"slices"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/node/volume"
	"github.com/outfit/outfit/internal/project/spec"
)

// addDataRules reads the module's `backup`, once its resources are declared.
func (m *installer) addDataRules() {
	written := spec.DecodeBackup(m.fillBackup(m.module.Backup), m.node.faults)
	if written.Off {
		return
	}
	own := slices.DeleteFunc(slices.Clone(m.out.Resources), func(r resource.Resource) bool { return r.Module() != string(m.Module) })
	known := dataNames(own)
	rules := &resource.DataRules{MaxPause: written.MaxPause, Exclude: m.knownData(written.Source.Get("exclude"), written.Exclude, known)}
	for _, name := range written.Include {
		if resource.IsVolumeName(string(name)) {
			m.knownData(written.Source.Get("include"), []spec.DataName{name}, known)
		}
		rules.Include = append(rules.Include, string(name))
	}
	if written.Dump != nil {
		rules.Dump = m.dataCommand(written.Source.Get("dump"), spec.CopyCommand{DataCommand: written.Dump.DataCommand}, own)
		rules.Dumped = m.dumped(written, rules.Dump.Container, own)
	}
	if written.Restore != nil {
		rules.Restore = m.dataCommand(written.Source.Get("restore"), *written.Restore, own)
	} else if written.Dump != nil {
		m.warnOnce(fmt.Sprintf("%s: with no restore beside this dump, Outfit can neither restore nor verify it", written.Source.Where("dump")))
	}
	if written.Verify != nil {
		rules.Verify = m.dataCommand(written.Source.Get("verify"), *written.Verify, own)
	}
	if written.Compatible != nil {
		rules.Compatible = m.dataCommand(written.Source.Get("compatible"), spec.CopyCommand{DataCommand: *written.Compatible, Offline: true}, own)
		declared := m.out.Modules[string(m.Module)]
		declared.Upgrade = rules
		declared.Prerequisites = append(m.prerequisites(), m.formerNames()...) // an upgrade can't be reverted
		m.out.Modules[string(m.Module)] = declared
	}
	m.dataRules[m.Module] = rules
}

func (f *filler) fillBackup(written *yamldoc.Node) *yamldoc.Node {
	switch {
	case written == nil:
		return nil
	case written.Kind != yamldoc.Map:
		return f.fillPlain(written)
	default:
		return written.WithValues(func(_ string, value *yamldoc.Node) *yamldoc.Node { return f.fillResource(value) })
	}
}

// dataNames returns the volumes and folders that some resources declare.
func dataNames(resources []resource.Resource) (names []string) {
	for _, v := range volume.Used(resources, nil, func(_, name string) string { return name }) {
		names = append(names, v.Source)
	}
	return names
}

func (m *installer) knownData(source *yamldoc.Node, written []spec.DataName, known []string) (names []string) {
	for _, name := range written {
		if name != "" && !slices.Contains(known, string(name)) {
			m.node.faults.Addf(source.At, "%s is not one of the volumes and folders that can be named here%s", name, text.Suggest(string(name), known))
		}
		names = append(names, string(name))
	}
	return names
}

func (m *installer) dataCommand(source *yamldoc.Node, written spec.CopyCommand, own []resource.Resource) *resource.DataCommand {
	id := m.Qualify(string(written.Container))
	var containers []string
	for _, r := range own {
		if _, name := resource.SplitID(r.ID); resource.Is[*resource.Container](r) {
			containers = append(containers, name)
		}
	}
	if id != "" && !slices.Contains(containers, string(written.Container)) {
		m.node.faults.Addf(source.Where("container"), "%s has no container %s%s", m.Module, written.Container, text.Suggest(string(written.Container), containers))
	}
	return &resource.DataCommand{Container: id, Command: written.Command, User: written.User, Offline: written.Offline}
}

// dumped returns what a dump stands for. A guess among several could leave one of them with no backup.
func (m *installer) dumped(written *spec.Backup, container string, own []resource.Resource) []string {
	source := written.Source.Get("dump")
	var writable []string
	for _, v := range volume.Used(own, nil, func(_, name string) string { return name }) {
		if slices.ContainsFunc(v.Mounts, func(mount volume.Mount) bool { return mount.Resource == container && !mount.ReadOnly }) {
			writable = append(writable, v.Source)
		}
	}
	if len(written.Dump.Volumes) > 0 {
		return m.knownData(source.Get("volumes"), written.Dump.Volumes, writable)
	}
	writable = slices.DeleteFunc(writable, func(name string) bool {
		return slices.Contains(slices.Concat(written.Include, written.Exclude), spec.DataName(name))
	})
	if len(writable) > 1 {
		m.node.faults.Addf(source.At, "%s writes %s; list under dump.volumes those that the dump stands for, and the others are copied", container, text.Some(writable))
	}
	return writable
}
