package backup

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/fault"
)

// Snapshot is one of restic's, as it lists them.
type Snapshot struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Paths   []string  `json:"paths"`
	Tags    []string  `json:"tags"`
	Summary struct {
		Bytes int64 `json:"total_bytes_processed"`
	} `json:"summary"`
}

// Unfinished is the only tag of a snapshot until its backup is known to be whole. So nothing that a kill leaves
// can be taken for a backup.
const Unfinished = "outfit-unfinished"

// shortID is how much of a snapshot's id restic shows.
const shortID = 8

// Backup is a module's data at one time.
type Backup struct {
	// Snapshot is the short id of its first.
	Snapshot string    `json:"snapshot"`
	Module   string    `json:"module"`
	Time     time.Time `json:"time"`
	Bytes    int64     `json:"bytes"`
	// Dump and Files are the ids of its snapshots. It may lack one.
	Dump    string  `json:"dump,omitempty"`
	Files   string  `json:"files,omitempty"`
	Entries []Entry `json:"entries,omitempty"`
	// Series is when the machine that made it began to back the module up. A machine that replaces it starts another.
	Series string `json:"series"`
	// Before is the id of the release whose `once` step it was made for.
	Before string `json:"before,omitempty"`
}

// IDs returns those of its snapshots.
func (b Backup) IDs() []string {
	return slices.DeleteFunc([]string{b.Dump, b.Files}, func(id string) bool { return id == "" })
}

// NewSeries returns the name of one that begins at a time. Later ones sort after it.
func NewSeries(now time.Time) string { return now.UTC().Format("20060102T150405.000Z") }

// Tags returns those that make its snapshots a backup. No tag may hold a comma.
func (b Backup) Tags() []string {
	tags := []string{
		"module=" + b.Module,
		"series=" + b.Series,
		"began=" + b.Time.UTC().Format(time.RFC3339Nano),
		"parts=" + strconv.Itoa(len(b.IDs())),
	}
	if b.Before != "" {
		tags = append(tags, "before="+b.Before)
	}
	for _, entry := range b.Entries {
		tags = append(tags, "has="+strings.ReplaceAll(url.QueryEscape(string(entry)), "%2F", "/"))
	}
	return tags
}

func (s Snapshot) values(key string) (values []string) {
	for _, tag := range s.Tags {
		if value, has := strings.CutPrefix(tag, key+"="); has {
			values = append(values, value)
		}
	}
	return values
}

func (s Snapshot) value(key string) string { return cmp.Or(s.values(key)...) }

// Catalogue is what a repository holds of Outfit's.
type Catalogue struct {
	// Backups has the newest first.
	Backups []Backup
	// Leftovers are the ids of the snapshots that never became a backup.
	Leftovers []string
}

// Read sorts a repository's snapshots. It passes over those that someone else has made.
func Read(snapshots []Snapshot) Catalogue {
	var c Catalogue
	type key struct{ module, began string }
	parts := map[key][]Snapshot{}
	for _, s := range snapshots {
		if k := (key{s.value("module"), s.value("began")}); k.module != "" && k.began != "" {
			parts[k] = append(parts[k], s)
		} else if slices.Contains(s.Tags, Unfinished) {
			c.Leftovers = append(c.Leftovers, s.ID)
		}
	}
	for _, group := range parts {
		if b := join(group); strconv.Itoa(len(b.IDs())) == group[0].value("parts") {
			c.Backups = append(c.Backups, b)
		}
	}
	slices.SortFunc(c.Backups, func(a, b Backup) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Module, b.Module)) })
	return c
}

func join(parts []Snapshot) Backup {
	first := parts[0]
	b := Backup{Module: first.value("module"), Series: first.value("series"), Before: first.value("before")}
	b.Time, _ = time.Parse(time.RFC3339Nano, first.value("began")) // one that was tampered with counts as the oldest
	for _, escaped := range first.values("has") {
		if entry, err := url.QueryUnescape(escaped); err == nil {
			b.Entries = append(b.Entries, Entry(entry))
		}
	}
	for _, s := range parts {
		b.Bytes += s.Summary.Bytes
		if slices.Contains(s.Paths, DumpPath) {
			b.Dump = s.ID
		} else {
			b.Files = s.ID
		}
	}
	b.Snapshot = fmt.Sprintf("%.*s", shortID, cmp.Or(b.Dump, b.Files))
	return b
}

// Of returns a module's backups, the newest first.
func (c Catalogue) Of(module string) []Backup {
	return slices.DeleteFunc(slices.Clone(c.Backups), func(b Backup) bool { return b.Module != module })
}

// Choice names one of a module's backups. With neither field it is the newest.
type Choice struct {
	// Snapshot is the start of an id.
	Snapshot string `json:"snapshot,omitempty"`
	// Before is a release's id.
	Before string `json:"before,omitempty"`
	// Newest takes that even if an earlier machine has left backups too.
	Newest bool `json:"newest,omitempty"`
}

// Choose returns the backup that a restore takes.
func (c Catalogue) Choose(module string, choice Choice) (Backup, error) {
	const listHint = "`outfit backup list` shows them"
	all := c.Of(module)
	fitting := slices.DeleteFunc(slices.Clone(all), func(b Backup) bool {
		hasID := slices.ContainsFunc(b.IDs(), func(id string) bool { return strings.HasPrefix(id, choice.Snapshot) })
		return !hasID || choice.Before != "" && b.Before != choice.Before
	})
	switch {
	case len(all) == 0:
		return Backup{}, fault.WithHint(fmt.Errorf("the repository has no backup of %s", module),
			"`restore --from NODE/MODULE` takes those of another node, or of a former name")
	case len(fitting) == 0 && choice.Before != "":
		return Backup{}, fault.WithHint(fmt.Errorf("the backup of %s before that release is no longer kept", module), listHint)
	case len(fitting) == 0:
		return Backup{}, fault.WithHint(fault.Invalid.Errorf("%s has no backup %s", module, choice.Snapshot), listHint)
	case len(fitting) > 1 && choice.Snapshot != "":
		return Backup{}, fault.WithHint(fault.Invalid.Errorf("the ids of several backups begin with %s", choice.Snapshot), listHint)
	}
	newest := fitting[0]
	if earlier := slices.IndexFunc(fitting, func(b Backup) bool { return b.Series < newest.Series }); earlier >= 0 && !choice.Newest {
		const unclear = "the newest backup of %s, %s, is of a machine that began afresh and may be empty; the newest from before that is %s"
		return Backup{}, fault.WithHint(fault.Refused.Errorf(unclear, module, newest, fitting[earlier]), "choose one with --from")
	}
	return newest, nil
}

func (b Backup) String() string {
	return fmt.Sprintf("%s of %s", b.Snapshot, b.Time.UTC().Format(time.RFC3339))
}

// NoData sums up a run for a module that has none.
const NoData = "it has no data to back up"

// Verified sums up a verification that has tried one backup, or has had none to try.
func Verified(tried []Backup) string {
	if len(tried) == 0 {
		return NoData
	}
	return fmt.Sprintf("the backup %s restores, and passes its checks", tried[0])
}
