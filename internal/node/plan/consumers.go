package plan

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
)

// keepConsumers adds those that providers have gained, since one may be running with its login. A provider
// that didn't finish its own change has served none of them, and may have failed because of one.
func keepConsumers(before, now []Applied) (merged []Applied) {
	was, is, unfinished, gained := byKey(before), byKey(now), map[string]bool{}, map[string][]Applied{}
	for _, a := range now {
		module, own, _ := strings.Cut(a.Resource.ID, ".")
		unfinished[module] = unfinished[module] || a.Pending
		if _, existed := was[a.Resource.Key()]; !existed && strings.HasPrefix(own, "grant-") && strings.Contains(own, ":") {
			gained[module] = append(gained[module], a)
		}
	}
	for _, a := range before {
		module, own, _ := strings.Cut(a.Resource.ID, ".")
		current, stays := is[a.Resource.Key()]
		received := strings.HasPrefix(own, "received-")
		if stays && !unfinished[module] && received {
			a.Resource.Body = withNewcomers(a.Resource.Body, current.Resource.Body)
		}
		if merged = append(merged, a); stays && !unfinished[module] && (received || strings.HasPrefix(own, "grants-")) {
			merged, gained[module] = append(merged, gained[module]...), nil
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
		return now // it is too large to be at hand
	} else if fields == nil {
		return before
	}
	given, restored := slices.Clone(later), false
	for _, entry := range earlier {
		if at := slices.IndexFunc(given, func(other receivedEntry) bool { return other.consumer == entry.consumer }); at < 0 {
			given, restored = append(given, entry), true
		} else if !bytes.Equal(given[at].text, entry.text) {
			given[at], restored = entry, true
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
	if json.Unmarshal([]byte(file.Content), &fields) != nil || fields["contributions"] == nil || json.Unmarshal(fields["given"], &given) != nil {
		return nil, nil
	}
	for _, text := range given {
		entry := receivedEntry{text: text}
		_ = json.Unmarshal(text, &entry.consumer) // Outfit wrote it
		entries = append(entries, entry)
	}
	return fields, entries
}
