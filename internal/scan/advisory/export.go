package advisory

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/scan/osv"
)

// parts is how many a source's records are spread over, by their ids. A later bundle
// carries only the parts that have changed.
const parts = 4096

// Exported is one source's records on their way to another site.
type Exported struct {
	// Origins are the names by which a project there may know the source. They hold no credential.
	Origins []string `json:"origins"`
	Shown   string   `json:"shown"`
	// Family is set for the feed of one ecosystem.
	Family string `json:"family,omitempty"`
	// Sums has a hash of each part that holds any record.
	Sums map[int]string `json:"sums"`
	// Index has the source's dates, and the records of the parts that travel.
	Index digest.Digest `json:"index"`
}

func (c Exported) name() string { return nameOf(bundledKind, c.Origins[0]) }

func (c Exported) isFor(other Exported) bool { return c.Origins[0] == other.Origins[0] }

func partOf(r *osv.Record) int {
	sum := sha256.Sum256([]byte(r.ID))
	return int(binary.BigEndian.Uint16(sum[:]) % parts)
}

// origins are a local source's path from the project and from the root, or a feed's name.
func (l *Library) origins(s source) []string {
	if relative, err := filepath.Rel(l.options.Project, s.shown); s.url == nil && !s.kept && err == nil {
		return []string{nameOf("relative", relative), s.name}
	}
	return []string{s.name}
}

// Export writes into a folder what images of these ecosystems are judged by, less what an
// earlier bundle had.
func (l *Library) Export(ctx context.Context, ecosystems []string, earlier []Exported, into blob.Folder) ([]Exported, error) {
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	defer l.unlock()
	current, _, _ := l.cached("")
	indexes, err := l.indexesFor(ctx, current, familiesOf(ecosystems))
	var all []Exported
	for _, x := range slices.Backward(indexes) { // the project's own sources first
		c := Exported{Origins: l.origins(x.source), Shown: x.source.shown, Family: x.source.family}
		if x.Bundled != nil { // it travels on, and still stands for its first source
			c = *x.Bundled
			if slices.ContainsFunc(all, c.isFor) {
				c.Origins = append([]string{x.source.name}, c.Origins...)
			}
		}
		var before map[int]string
		if i := slices.IndexFunc(earlier, c.isFor); i >= 0 {
			before = earlier[i].Sums
		}
		if err := c.fill(ctx, x, l.summaries(x), before, into); err != nil {
			return nil, fmt.Errorf("the advisories from %s: %w", c.Shown, err)
		}
		all = append(all, c)
	}
	return all, err
}

func (c *Exported) fill(ctx context.Context, x *index, summaries []osv.Summary, before map[int]string, into blob.Folder) error {
	// Summing the records' hashes makes a part's hash independent of their order.
	sums := map[int]uint64{}
	if err := x.records.Each(func(r *osv.Record) error {
		sum := r.Sum()
		sums[partOf(r)] += binary.BigEndian.Uint64(sum[:])
		return ctx.Err()
	}); err != nil {
		return err
	}
	c.Sums = map[int]string{}
	for part := range maps.Keys(sums) {
		c.Sums[part] = fmt.Sprintf("%016x", sums[part])
	}
	changed := indexContent(func(add func(*osv.Record) error) (label, error) {
		err := eachIn(x, func(part int) bool { return c.Sums[part] != before[part] }, add)
		return label{Built: x.Built, Summaries: summaries, Imported: x.Imported}, err
	})
	written, err := into.Create("", func(out io.Writer) error { return changed.writeTo(out) })
	c.Index = written.Digest
	return err
}

func eachIn(x *index, wanted func(part int) bool, visit func(*osv.Record) error) error {
	return x.records.Each(func(r *osv.Record) error {
		if !wanted(partOf(r)) {
			return nil
		}
		return visit(r)
	})
}
