package advisory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/outfit/outfit/internal/scan/osv"
)

func (l *Library) indexesFor(ctx context.Context, current *look, families []string) ([]*index, error) {
	needed, err := l.sources.needed(families)
	if err = errors.Join(l.invalid, err); err != nil {
		return nil, err
	}
	brought, err := l.brought(ctx, families)
	if err != nil {
		return nil, err
	}
	all := slices.Clone(brought)
	for _, s := range needed {
		found, known := current.indexes[s.name]
		if !known {
			if found.value, found.err = l.indexOf(ctx, s); ctx.Err() == nil {
				current.indexes[s.name] = found
			}
		}
		if found.err == nil {
			all = append(all, found.value)
		} else if !slices.ContainsFunc(brought, func(x *index) bool { return l.standsIn(x, s, found.err) }) {
			return nil, found.err
		} else if !known && s.url != nil && !l.options.Offline {
			l.options.Progress.Warn(fmt.Sprintf("the advisories at %s can't be had, so the bundle's copy stands in; --offline spares asking", s.shown))
		}
	}
	return all, nil
}

// brought returns the imports, and what bundles have brought for these ecosystems.
func (l *Library) brought(ctx context.Context, families []string) ([]*index, error) {
	all, err := l.bundled()
	if err != nil {
		return nil, err
	}
	imports, imported, err := l.imported(ctx)
	if imported {
		all = append(all, imports)
	}
	if err == nil && len(all) == 0 && l.sources.none() {
		err = errNone
	}
	return slices.DeleteFunc(all, func(x *index) bool {
		return x.Bundled != nil && x.Bundled.Family != "" && !slices.Contains(families, x.Bundled.Family)
	}), err
}

func (l *Library) indexOf(ctx context.Context, s source) (*index, error) {
	if s.url == nil {
		return l.local(ctx, s, whenDue)
	}
	return l.feed(ctx, s)
}

// standsIn reports whether what was brought may take the place of a source that can't be had.
// For one that the user named, that takes a bundle's copy of it; and if it is a path, only its
// absence will do, not a fault in it.
func (l *Library) standsIn(brought *index, s source, cause error) bool {
	if l.standsFor(brought, s) {
		_, err := os.Lstat(s.shown)
		return s.url != nil || errors.Is(err, fs.ErrNotExist)
	}
	return errors.Is(cause, errOffline) && l.options.DefaultFeed && s.public &&
		slices.ContainsFunc(brought.Holdings, func(h osv.Holding) bool { return h.Of(s.family) })
}
