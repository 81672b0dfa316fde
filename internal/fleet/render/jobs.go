package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
)

// ChooseCopy returns the copy of the module that runs a `once` job, or "" if that is this one. The copy that
// has run it keeps it, so that a new node moves nothing. Otherwise it is the first by its node's name.
func (m *installer) ChooseCopy(job *spec.Header) string {
	id := string(job.ID)
	written := textOf(m.module.Install[m.place].Get("id"))
	data := m.loginsFor(m.provisionsRead)
	var first, holder *instance
	m.instance.fleet.each(func(other *instance) {
		isCopy := other.Use.Module == m.Use.Module && !other.machine.Absent && other.hasEntry(written) &&
			slices.Equal(other.loginsFor(m.provisionsRead), data) && (len(data) > 0 || other.Module == m.Module)
		if !isCopy && other != m.instance {
			return
		}
		first = cmp.Or(first, other)
		if holder == nil && other.fleet.ranJob(other.Instance, id) {
			holder = other
		}
	})
	if chosen := cmp.Or(holder, first); chosen != m.instance {
		return chosen.String()
	}
	m.out.onceJobs = append(m.out.onceJobs, m.Qualify(id))
	m.warnOfDeletedRunner(id)
	return ""
}

// hasEntry may be false after a rollback, which can leave copies at different versions.
func (i *instance) hasEntry(id string) bool {
	return slices.ContainsFunc(i.module.Install, func(entry *yamldoc.Node) bool { return textOf(entry.Get("id")) == id })
}

// loginsFor names the databases that a job may work on. read are the provisions that the job names.
func (i *instance) loginsFor(read []spec.Name) []string {
	var logins []string
	for _, b := range i.dataBindings(read) {
		switch {
		case b.granted():
			logins = append(logins, fmt.Sprint(b.Provider, " ", b.login))
		case b.provider == nil: // a record has one key, so only a stated login sets a copy apart
			logins = append(logins, fmt.Sprint(b.Provider, " ", cmp.Or(string(i.Use.Login), string(i.Module))))
		}
	}
	return logins
}

// ranJob reports whether an instance's last release chose it for a `once` job.
func (f *Fleet) ranJob(at spec.Instance, id string) bool {
	return slices.Contains(f.State.Setups[f.State.Current(at.Node).Setup].Instances[at.Module].OnceJobs, id)
}

// warnOfDeletedRunner names a node that has left the project with the job's timer still on it.
func (m *installer) warnOfDeletedRunner(id string) {
	f := m.instance.fleet
	for _, node := range slices.Sorted(maps.Keys(f.State.Nodes)) {
		_, inProject := f.Project.Nodes[node]
		hasModule := slices.Contains(f.State.PresentModules(node), m.Module)
		if !inProject && hasModule && !f.State.Nodes[node].Forgotten && f.ranJob(spec.Instance{Node: node, Module: m.Module}, id) {
			m.out.Warnings = append(m.out.Warnings, fmt.Sprintf(
				"the job %s runs on %s, and also on the deleted node %s if that is still up; `outfit node empty %[3]s` ends that",
				m.Qualify(id), m.out.Node, node))
		}
	}
}

// onceJobsOf returns the ids, within a module, of the `once` jobs that its copy on this node runs.
func (r Rendered) onceJobsOf(module spec.Name) []string {
	var ids []string
	for _, job := range r.onceJobs {
		if owner, id := resource.SplitID(job); owner == string(module) {
			ids = append(ids, id)
		}
	}
	return ids
}
