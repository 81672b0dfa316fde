package plan

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/outfit/outfit/internal/node/resource"
)

// keepConsumers adds those that providers have gained, since one may be running with its login. A provider
// that didn't finish its own change has served none of them, and may have failed because of one.
func keepConsumers(before, now []Applied) []Applied {
	was := byKey(before)
	is := byKey(now)
	unfinished := map[string]bool{}
	newGrants := map[string][]Applied{}
	for _, a := range now {
		module := a.Resource.Module()
		unfinished[module] = unfinished[module] || a.Pending
		if _, existed := was[a.Resource.Key()]; !existed && a.Role.Kind == resource.Grant {
			newGrants[module] = append(newGrants[module], a)
		}
	}
	var merged []Applied
	for _, a := range before {
		module := a.Resource.Module()
		current, stays := is[a.Resource.Key()]
		if !stays || unfinished[module] {
			merged = append(merged, a)
			continue
		}
		if a.Role.Kind == resource.ConsumerList {
			a.Resource.Body = withNewcomers(a.Resource.Body, current.Resource.Body)
		}
		merged = append(merged, a)
		if a.Role.Kind == resource.ConsumerList || a.Role.Kind == resource.GrantFolder {
			merged = append(merged, newGrants[module]...)
			delete(newGrants, module)
		}
	}
	return merged
}

// withNewcomers returns a received file as it was, plus the consumers that it has only now.
func withNewcomers(before, now resource.Body) resource.Body {
	was, wasFile := before.(*resource.File)
	is, isFile := now.(*resource.File)
	if !wasFile || !isFile {
		return before
	}
	fields, earlier := parseReceived(was)
	_, later := parseReceived(is)
	if is.Blob != "" && len(later) == 0 {
		return now // a large file is a blob, whose content a plan can't read
	} else if fields == nil {
		return before
	}
	given := slices.Clone(later)
	restored := false
	for _, entry := range earlier {
		at := slices.IndexFunc(given, func(other receivedEntry) bool { return other.consumer == entry.consumer })
		if at < 0 {
			given = append(given, entry)
			restored = true
		} else if !bytes.Equal(given[at].text, entry.text) {
			given[at] = entry
			restored = true
		}
	}
	if len(given) == len(earlier) {
		return before
	} else if !restored {
		return now
	}
	texts := make([]json.RawMessage, len(given))
	for i, entry := range given {
		texts[i] = entry.text
	}
	fields["given"], _ = json.Marshal(texts) // all of it has just been parsed
	content, _ := json.MarshalIndent(fields, "", "  ")
	merged := *was
	merged.Content = string(content) + "\n"
	return &merged
}

type receivedEntry struct {
	consumer struct{ From, Node, As string }
	text     json.RawMessage
}

// parseReceived returns nothing for another kind of file.
func parseReceived(file *resource.File) (fields map[string]json.RawMessage, entries []receivedEntry) {
	var given []json.RawMessage
	if err := json.Unmarshal([]byte(file.Content), &fields); err != nil || fields["contributions"] == nil {
		return nil, nil
	}
	if err := json.Unmarshal(fields["given"], &given); err != nil {
		return nil, nil
	}
	for _, text := range given {
		entry := receivedEntry{text: text}
		_ = json.Unmarshal(text, &entry.consumer) // Outfit wrote it
		entries = append(entries, entry)
	}
	return fields, entries
}
