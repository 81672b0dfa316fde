package advisory

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/scan/osv"
)

const bundledKind = "bundled"

// ErrPartial means that a bundle lacks records that aren't here either.
var ErrPartial = errors.New("it leaves out records that this project doesn't have")

func bundledSource(name string) source { return source{name: name, shown: "a bundle", kept: true} }

// bundled returns the indexes that bundles have brought. With an error, it returns the rest.
func (l *Library) bundled() (all []*index, err error) {
	files, err := l.files()
	for _, file := range files {
		name, isIndex := strings.CutSuffix(file, indexSuffix)
		if !isIndex || !strings.HasPrefix(name, bundledKind+"-") {
			continue
		}
		x, found, unreadable := l.stored(bundledSource(name))
		if found && (x.Bundled == nil || x.records.Rekeyed) {
			unreadable = x.failed(x.source, osv.ErrDamaged)
		} else if found {
			all = append(all, x)
		}
		err = errors.Join(err, unreadable)
	}
	return all, err
}

// Adopt takes each source of a bundle, unless a newer copy of it is here. The dates stay
// those of the first sources. It changes nothing unless it can make every source whole.
func (l *Library) Adopt(ctx context.Context, carried []Exported, from blob.Folder) error {
	if err := l.lock(ctx); err != nil {
		return err
	}
	defer l.unlock()
	defer l.Recheck()
	return l.withWriteLock(ctx, func() error {
		old, _ := l.bundled() // what can't be read is replaced, if the bundle has it whole
		contents := map[string]indexContent{}
		summaries := []osv.Summary{}
		for _, c := range carried {
			arrived, err := openExported(c, from)
			if err != nil {
				return err
			}
			defer arrived.file.Close()
			var before *index
			if i := slices.IndexFunc(old, func(x *index) bool { return x.source.name == c.name() }); i >= 0 {
				before = old[i]
				old = slices.Delete(old, i, i+1)
			}
			if before != nil && arrived.precedes(before.label, l.options.Now()) {
				l.options.Progress.Warn(fmt.Sprintf("the advisories from %s are older than those of an earlier import, which stay", c.Shown))
			} else {
				contents[c.name()], err = join(c, arrived, before)
			}
			if err != nil {
				return fmt.Errorf("the advisories from %s: %w", c.Shown, err)
			}
			summaries = append(summaries, arrived.Summaries...)
		}
		return l.replaceBundled(contents, slices.DeleteFunc(old, func(x *index) bool { return !x.isRenewedBy(summaries) }))
	})
}

func (l *Library) replaceBundled(contents map[string]indexContent, renewed []*index) error {
	for name, fill := range contents {
		if err := writeIndex(l.path(bundledSource(name), indexSuffix), fill); err != nil {
			return err
		}
	}
	return l.remove(func(file string) bool {
		return slices.ContainsFunc(renewed, func(x *index) bool { return file == x.source.name+indexSuffix })
	})
}

// precedes goes by the records' dates, since an old copy may be exported at any time. A date
// that is still to come doesn't count.
func (l label) precedes(other label, now time.Time) bool {
	newest := func(of label) (date time.Time) {
		for _, h := range of.Summaries {
			if h.Date.After(date) && !h.Date.After(now) {
				date = h.Date
			}
		}
		return date
	}
	order := newest(l).Compare(newest(other))
	return order < 0 || order == 0 && l.Built.Before(other.Built) && !other.Built.After(now)
}

// isRenewedBy reports whether a source that bundles no longer bring has a successor under another name.
func (l label) isRenewedBy(summaries []osv.Summary) bool {
	return len(l.Summaries) > 0 && !slices.ContainsFunc(l.Summaries, func(own osv.Summary) bool {
		return !slices.ContainsFunc(summaries, func(h osv.Summary) bool { return h.Supersedes(own) })
	})
}

func openExported(c Exported, from blob.Folder) (*index, error) {
	file, err := from.OpenUnverified(c.Index) // it was verified on its way there
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return openIndex(file.Name(), bundledSource(c.name()))
}

// join takes the parts that arrived, and the rest from the source's old index, which may be nil.
func join(c Exported, arrived, old *index) (indexContent, error) {
	lacking := maps.Clone(c.Sums)
	if err := arrived.records.Each(func(r *osv.Record) error {
		delete(lacking, partOf(r))
		return nil
	}); err != nil {
		return nil, err
	}
	for part, sum := range lacking {
		if old == nil || old.Bundled.Sums[part] != sum {
			return nil, ErrPartial
		}
	}
	return func(add func(*osv.Record) error) (label, error) {
		joined := arrived.label
		err := arrived.records.Each(add)
		joined.Bundled = &c
		if err == nil && len(lacking) > 0 {
			err = eachIn(old, func(part int) bool { return lacking[part] != "" }, add)
		}
		return joined, err
	}, nil
}

// isCopyOf reports whether a bundled index is a copy of the source.
func (l *Library) isCopyOf(x *index, s source) bool {
	return x.Bundled != nil && slices.ContainsFunc(l.origins(s), func(origin string) bool { return slices.Contains(x.Bundled.Origins, origin) })
}
