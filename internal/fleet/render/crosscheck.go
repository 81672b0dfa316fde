package render

import (
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

// resourceIndex is what is known of a node's resources as a whole. Values index the resources.
type resourceIndex struct {
	*node
	byID   map[string]int
	byPath map[resource.Path]int
}

// crossCheck checks the resources against each other, and makes containers follow the
// files that they mount.
func (n *node) crossCheck() {
	l := resourceIndex{n, map[string]int{}, map[resource.Path]int{}}
	l.index()
	for i := range n.out.Resources {
		r := &n.out.Resources[i]
		r.RestartOn = l.followed(*r)
		for _, id := range r.RestartOn {
			l.earlier(i, l.sources[i], "restart_on", id)
		}
		l.checkParents(i)
		l.checkAccess(i)
		mounted := l.mountedFiles(i)
		for _, id := range mounted {
			if resource.Is[*resource.Container](*r) && !slices.Contains(r.RestartOn, id) {
				r.RestartOn = append(r.RestartOn, id)
			}
		}
		l.checkRunContainers(i)
	}
	l.checkPorts()
}

func (l resourceIndex) index() {
	services := map[resource.UnitName]int{}
	for i, item := range l.out.Resources {
		if first, taken := claim(l.byID, item.ID, i); taken {
			l.faults.Addf(l.sources[i].Where("id"), "the id %q is repeated; it first appears at %s", item.ID, l.sources[first].Where("id"))
		}
		if service, ok := item.Body.(*resource.Service); ok {
			if first, taken := claim(services, service.Name, i); taken {
				l.clash(i, first, "name", "manage "+string(service.Name))
			}
			if first := services[service.Name]; first != i {
				continue
			}
		}
		if path, writes := item.Path(); writes {
			if first, taken := claim(l.byPath, path, i); taken {
				l.clash(i, first, "path", "write "+string(path))
			}
		}
	}
}

// followed returns r's restart_on with its aliases resolved.
func (l resourceIndex) followed(r resource.Resource) (ids []string) {
	for _, id := range r.RestartOn {
		_, exists := l.byID[id]
		if meant, isAlias := l.aliases[id]; isAlias {
			ids = append(ids, meant...)
		} else if id == r.Module()+".names" && !exists {
			ids = append(ids, resource.NamesID)
		} else {
			ids = append(ids, id)
		}
	}
	return ids
}

func (l resourceIndex) checkAccess(i int) {
	access, isAccess := l.out.Resources[i].Body.(*resource.Access)
	if !isAccess {
		return
	}
	module := l.out.Resources[i].Module()
	owner, managed := l.byPath[resource.Path(access.Path)]
	if managed && (owner > i || l.out.Resources[owner].Module() == module) {
		l.faults.Addf(l.sources[owner].Where("path"),
			"%s is an access of %s, so it must be there already and is never managed", access.Path, module)
	}
}

// claim gives key to resource i unless another has it. An empty key was invalid.
func claim[K ~string](owners map[K]int, key K, i int) (first int, taken bool) {
	first, taken = owners[key]
	if !taken && key != "" {
		owners[key] = i
	}
	return first, taken
}

func (l resourceIndex) clash(i, first int, key, what string) {
	l.faults.Addf(l.sources[i].Where(key), "%s and %s (%s) both %s",
		l.out.Resources[i].ID, l.out.Resources[first].ID, l.sources[first].At, what)
}

// earlier finds the resource that key of resource i names. The node applies in the
// order given, so one that comes later could not take effect.
func (l resourceIndex) earlier(i int, source *yamldoc.Node, key, id string) (int, bool) {
	target, exists := l.byID[id]
	at := source.Where(key)
	ownPrefix := l.out.Resources[i].Module() + "."
	switch {
	case id == "" || l.out.Resources[i].ID == "":
	case exists && target < i:
		return target, true
	case exists:
		l.faults.Addf(at, "%s names %s, which must come before %s", key, id, l.out.Resources[i].ID)
	case strings.HasPrefix(id, ownPrefix):
		l.faults.Addf(at, "%s names %s, which doesn't exist%s", key, id, l.suggestOwn(ownPrefix, id))
	case !l.partial:
		l.faults.Addf(at, "%s names %s, which is not on node %s", key, id, l.out.Node)
	}
	return 0, false
}

func (l resourceIndex) suggestOwn(prefix, id string) string {
	var own []string
	for known := range l.byID {
		if short, ok := strings.CutPrefix(known, prefix); ok && !strings.Contains(short, ":") {
			own = append(own, short)
		}
	}
	return text.Suggest(strings.TrimPrefix(id, prefix), own)
}

func (l resourceIndex) checkRunContainers(i int) {
	for step, run := range l.out.Resources[i].Runs() {
		source := l.sources[i]
		if source.Kind == yamldoc.List { // a phase's steps
			source = source.Items[step]
		}
		if target, found := l.earlier(i, source, "container", run.Container); found && !resource.Is[*resource.Container](l.out.Resources[target]) {
			l.faults.Addf(source.Where("container"), "%s is not a container", run.Container)
		}
	}
}

// checkParents refuses a path under a file, or under a link that would come too late.
func (l resourceIndex) checkParents(i int) {
	path, writes := l.out.Resources[i].Path()
	for parent := path.Parent(); writes && len(parent) > 1; parent = parent.Parent() {
		owner, managed := l.byPath[parent]
		if !managed {
			continue
		}
		switch other := l.out.Resources[owner]; other.Body.(type) {
		case *resource.File:
			l.faults.Addf(l.sources[i].Where("path"), "%s lies under %s, which %s makes a file", path, parent, other.ID)
		case *resource.Link:
			if owner > i {
				l.faults.Addf(l.sources[i].Where("path"), "%s lies under the link that %s makes, which must come first", path, other.ID)
			}
		}
	}
}

// mountedFiles returns the resources whose files resource i mounts by themselves.
// Replacing such a file leaves a running container with the old one.
func (l resourceIndex) mountedFiles(i int) []string {
	var ids []string
	for _, source := range l.out.Resources[i].Mounts() {
		owner, managed := l.writerOf(source)
		if !managed {
			continue
		}
		other := l.out.Resources[owner]
		if owner > i {
			l.faults.Addf(l.sources[i].Where("volumes"), "%s is mounted before %s makes it; list that first", source, other.ID)
		} else if !resource.Is[*resource.Directory](other) {
			ids = append(ids, other.ID)
		}
	}
	return ids
}

// writerOf finds the resource at a path, or the extract that the path is in.
func (l resourceIndex) writerOf(path resource.Path) (int, bool) {
	for at := path; len(at) > 1; at = at.Parent() {
		if owner, managed := l.byPath[at]; managed && (at == path || resource.Is[*resource.Extract](l.out.Resources[owner])) {
			return owner, true
		}
	}
	return 0, false
}

func (l resourceIndex) checkPorts() {
	type published struct {
		port resource.Port
		by   int
	}
	taken := map[uint16][]published{}
	for i, item := range l.out.Resources {
		container, ok := item.Body.(*resource.Container)
		if !ok {
			continue
		}
		for _, port := range container.Ports {
			for _, other := range taken[port.Machine] {
				if port.Machine != 0 && port.Clashes(other.port) {
					l.clash(i, other.by, "ports", "publish the port of "+port.String())
				}
			}
			taken[port.Machine] = append(taken[port.Machine], published{port, i})
		}
	}
}
