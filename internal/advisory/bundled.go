package advisory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/blob"
	"github.com/outfit/outfit/internal/osv"
)

const bundledKind = "bundled"

// ErrPartial means that a bundle lacks records that aren't here either.
var ErrPartial = errors.New("it leaves out records that this project doesn't have")

// bundling is how an index came here.
type bundling struct {
	Carried
	Exported time.Time `json:"exported"`
}

func bundledSource(name string) source { return source{name: name, shown: "a bundle", kept: true} }

// bundled returns the indexes that the last bundle brought.
func (l *Library) bundled() (all []*index, err error) {
	files, err := l.files()
	for _, file := range files {
		name, isIndex := strings.CutSuffix(file, indexSuffix)
		if !isIndex || !strings.HasPrefix(name, bundledKind+"-") {
			continue
		}
		x, found, err := l.stored(bundledSource(name))
		if found && (x.Bundled == nil || x.records.Rekeyed) {
			err = x.failed(x.source, osv.ErrDamaged)
		}
		if err != nil {
			return nil, err
		} else if found {
			all = append(all, x)
		}
	}
	return all, err
}

// Adopt replaces what the last bundle brought. The dates stay those of the first sources.
// It changes nothing unless it can make every source whole.
func (l *Library) Adopt(ctx context.Context, carried []Carried, exported time.Time, from blob.Folder) error {
	if err := l.takeTurn(ctx); err != nil {
		return err
	}
	defer l.endTurn()
	defer l.Recheck()
	return l.writing(ctx, func() error {
		old, _ := l.bundled() // what can't be read is replaced, if the bundle is whole
		if slices.ContainsFunc(old, func(x *index) bool {
			return x.Bundled.Exported.After(exported) && x.Bundled.Exported.Before(l.options.Now())
		}) {
			l.options.Progress.Warn("a later bundle has been imported, and its advisories stay")
			return nil
		}
		fillers := map[string]filler{}
		for _, c := range carried {
			arrived, err := openCarried(c, from)
			if err != nil {
				return err
			}
			defer arrived.file.Close()
			if fillers[c.name()+indexSuffix], err = join(&bundling{c, exported}, arrived, old); err != nil {
				return fmt.Errorf("the advisories from %s: %w", c.Shown, err)
			}
		}
		for file, fill := range fillers {
			if err := writeIndex(filepath.Join(l.options.Folder, file), fill); err != nil {
				return err
			}
		}
		return l.remove(func(file string) bool { return strings.HasPrefix(file, bundledKind+"-") && fillers[file] == nil })
	})
}

func openCarried(c Carried, from blob.Folder) (*index, error) {
	file, err := from.OpenUnverified(c.Index) // it was verified on its way there
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return openIndex(file.Name(), bundledSource(c.name()))
}

// join takes the parts that arrived, and the rest from the source's old index.
func join(b *bundling, arrived *index, old []*index) (filler, error) {
	lacking := maps.Clone(b.Sums)
	if err := arrived.records.Each(func(r *osv.Record) error {
		delete(lacking, partOf(r))
		return nil
	}); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(old, func(x *index) bool { return x.source.name == b.name() })
	for part, sum := range lacking {
		if i < 0 || old[i].Bundled.Sums[part] != sum {
			return nil, ErrPartial
		}
	}
	return func(add func(*osv.Record) error) (label, error) {
		joined, err := arrived.label, arrived.records.Each(add)
		if joined.Bundled = b; err == nil && len(lacking) > 0 {
			err = eachIn(old[i], func(part int) bool { return lacking[part] != "" }, add)
		}
		return joined, err
	}, nil
}

// standsFor reports whether a bundled index is a copy of the source.
func (l *Library) standsFor(x *index, s source) bool {
	return x.Bundled != nil && slices.ContainsFunc(l.origins(s), func(origin string) bool { return slices.Contains(x.Bundled.Origins, origin) })
}
