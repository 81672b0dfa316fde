package state

import (
	"cmp"
	"slices"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/project/spec"
)

// Migration is the `once` steps of some releases, and the backups from before them.
type Migration struct {
	// Since is the number of the first of those releases, and Modules are those that had the steps.
	Since   int
	Modules []spec.Instance
	Saved   []Saved
	// Unsaved are the modules' providers that have no backup from then.
	Unsaved []spec.Instance
}

// Saved is a module with the first release, by its id, before which it was backed up.
type Saved struct {
	spec.Instance
	Release string
}

const restoreByHand = "`outfit backup list` shows the backups, and `outfit restore` takes one module back to any"

// MigrationUndoneBy returns what a rollback with the data takes back, or refuses.
func (s State) MigrationUndoneBy(back Return) (m Migration, _ error) {
	releases, err := s.passedBy(back)
	if err != nil {
		return m, err
	}
	for _, release := range releases {
		if err := m.add(release); err != nil {
			return m, err
		}
	}
	if len(m.Modules) == 0 {
		return m, fault.WithHint(fault.Refused.Errorf("no `once` step has run since release %d, so no backup was made for one", back.Release.Number), restoreByHand)
	}
	for _, module := range m.Modules {
		if _, returns := back.To[module.Node]; !returns {
			return m, fault.Refused.Errorf("%s would go on in its new version on the old data, since %s doesn't go back", module, module.Node)
		}
	}
	m.findUnsaved(s)
	return m, m.refuseOtherConsumers(s)
}

// passedBy returns the releases that a rollback undoes, oldest first.
func (s State) passedBy(back Return) ([]Release, error) {
	if len(back.Undoes) > 0 {
		return back.Undoes, nil
	}
	history := s.History()
	later := history[slices.IndexFunc(history, func(r Release) bool { return r.ID == back.Release.ID })+1:]
	if at := slices.IndexFunc(later, func(r Release) bool { return r.Restores > 0 }); at >= 0 {
		err := fault.Refused.Errorf("release %d was a rollback, so there is no telling which backup fits release %d", later[at].Number, back.Release.Number)
		return nil, fault.WithHint(err, restoreByHand)
	}
	return later, nil
}

func (m *Migration) add(release Release) error {
	if len(release.Migrated) == 0 {
		return nil
	}
	if len(release.BackedUp) == 0 {
		return fault.WithHint(fault.Refused.Errorf("no backup was made before the `once` steps of release %d", release.Number), restoreByHand)
	}
	if m.Since == 0 {
		m.Since = release.Number
	}
	for _, module := range release.Migrated {
		if !slices.Contains(m.Modules, module) {
			m.Modules = append(m.Modules, module)
		}
	}
	for _, module := range release.BackedUp {
		if !m.hasSaved(module) {
			m.Saved = append(m.Saved, Saved{module, release.ID})
		}
	}
	return nil
}

func (m *Migration) hasSaved(module spec.Instance) bool {
	return slices.ContainsFunc(m.Saved, func(saved Saved) bool { return saved.Instance == module })
}

func (m *Migration) findUnsaved(s State) {
	s.eachBinding(func(consumer spec.Instance, b Binding) {
		holdsData := b.isGranted() || b.Provider.IsRecord()
		if slices.Contains(m.Modules, consumer) && holdsData && !m.hasSaved(b.Provider) && !slices.Contains(m.Unsaved, b.Provider) {
			m.Unsaved = append(m.Unsaved, b.Provider)
		}
	})
	slices.SortFunc(m.Unsaved, func(a, b spec.Instance) int { return cmp.Compare(a.String(), b.String()) })
}

// refuseOtherConsumers lets one pass that has a migrated module's login, and so the very same data.
func (m *Migration) refuseOtherConsumers(s State) error {
	own := map[Account]bool{}
	s.eachBinding(func(consumer spec.Instance, b Binding) {
		if slices.Contains(m.Modules, consumer) && b.isGranted() {
			own[b.Account()] = true
		}
	})
	var others []string
	s.eachBinding(func(consumer spec.Instance, b Binding) {
		isOwn := slices.Contains(m.Modules, consumer) || own[b.Account()]
		onlyCalls := slices.Contains(m.Modules, b.Provider) && !b.isGranted()
		if m.hasSaved(b.Provider) && !isOwn && !onlyCalls {
			others = append(others, consumer.String()+" in "+b.Provider.String())
		}
	})
	if len(others) == 0 {
		return nil
	}
	return fault.WithHint(fault.Refused.Errorf("that would also rewind the data of %s", text.Some(slices.Compact(slices.Sorted(slices.Values(others))))),
		"roll back without --with-data, or take one database out of the backup with restic")
}
