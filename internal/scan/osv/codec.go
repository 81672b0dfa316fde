package osv

import (
	"encoding/binary"
	"time"

	"github.com/outfit/outfit/internal/gate/policy"
)

// encoder appends the values in an index's frames: varints, and lists and texts that
// start with their length.
type encoder []byte

func (e encoder) number(n int64) encoder { return binary.AppendVarint(e, n) }
func (e encoder) count(n int) encoder    { return e.number(int64(n)) }
func (e encoder) text(s string) encoder  { return append(e.count(len(s)), s...) }

func (e encoder) texts(list []string) encoder {
	e = e.count(len(list))
	for _, s := range list {
		e = e.text(s)
	}
	return e
}

// The bits of an identity's flags.
const (
	withdrawnFlag = 1 << iota
	detailedFlag
)

func (e encoder) identity(r *identity) encoder {
	flags := 0
	if r.withdrawn {
		flags |= withdrawnFlag
	}
	if r.detailed {
		flags |= detailedFlag
	}
	e = e.text(r.ID).texts(r.names[1:]).texts(r.families)
	e = e.number(r.Modified.Unix()).count(r.Modified.Nanosecond()).count(flags).count(int(r.rating))
	if r.detailed {
		e = e.count(int(r.publishersRating))
	}
	return e
}

func (e encoder) entry(a entry) encoder {
	e = e.text(a.ecosystem).text(a.name).count(int(a.priority)).texts(a.versions).count(len(a.ranges))
	for _, r := range a.ranges {
		e = e.text(r.Type).count(len(r.Events))
		for _, v := range r.Events {
			e = e.text(v.Introduced).text(v.Fixed).text(v.LastAffected).text(v.Limit)
		}
	}
	if a.isEmpty() {
		return e
	}
	e = e.texts(a.otherNames).texts(a.streams).text(a.notice).count(len(a.imports))
	for _, imported := range a.imports {
		e = e.text(imported.Path).texts(imported.GOOS).texts(imported.GOARCH).texts(imported.Symbols)
	}
	return e
}

// decoder reads what encoder wrote. Once it is broken it yields only zero values.
type decoder struct {
	rest   string
	broken bool
}

func (d *decoder) number() int64 {
	n, size := binary.Varint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	d.broken = d.broken || size <= 0
	if d.broken {
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) upTo(limit int) int {
	n := d.number()
	d.broken = d.broken || n < 0 || n > int64(limit)
	if d.broken {
		return 0
	}
	return int(n)
}

// count is of things that each take a byte or more, so it can't ask for endless memory.
func (d *decoder) count() int {
	n := d.upTo(len(d.rest))
	d.broken = d.broken || n > len(d.rest)
	if d.broken {
		return 0
	}
	return n
}

func (d *decoder) text() string {
	n := d.count()
	text := d.rest[:n]
	d.rest = d.rest[n:]
	return text
}

func (d *decoder) texts() []string { return listOf(d, d.text) }

func listOf[T any](d *decoder, item func() T) []T {
	list := make([]T, d.count())
	for i := range list {
		list[i] = item()
	}
	return list
}

func (d *decoder) severity() policy.Severity { return policy.Severity(d.upTo(int(policy.Critical))) }

func (d *decoder) identity() *identity {
	r := &identity{ID: d.text()}
	r.names = append([]string{r.ID}, d.texts()...)
	r.cves = cvesIn(r.names)
	r.families = d.texts()
	r.Modified = time.Unix(d.number(), d.number()).UTC()
	flags := d.upTo(withdrawnFlag | detailedFlag)
	r.withdrawn = flags&withdrawnFlag != 0
	r.detailed = flags&detailedFlag != 0
	r.rating = d.severity()
	if r.detailed {
		r.publishersRating = d.severity()
	}
	return r
}

func (d *decoder) entry() entry {
	e := entry{ecosystem: d.text(), name: d.text(), priority: d.severity(), versions: d.texts()}
	e.ranges = listOf(d, func() versionRange {
		return versionRange{d.text(), listOf(d, func() event { return event{d.text(), d.text(), d.text(), d.text()} })}
	})
	if d.rest == "" { // an entry ends its frame, and most have no details
		return e
	}
	e.details = details{otherNames: d.texts(), streams: d.texts(), notice: d.text()}
	e.imports = listOf(d, func() GoImport { return GoImport{d.text(), d.texts(), d.texts(), d.texts()} })
	return e
}
