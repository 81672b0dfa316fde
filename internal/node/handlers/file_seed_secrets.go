package handlers

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// distinctiveLength is that from which a value is taken to be the secret wherever it stands. A minted one has 32 characters.
const distinctiveLength = 16

// seededSecret is one of a seed's secrets, to be found in what a program has made of the file.
type seededSecret struct {
	name string
	// value is empty until it has been minted. former are the other values that the seed has had, the latest first.
	value  string
	former []string
	// changes means that the ledger has another value, or one that can't be opened.
	changes bool
	// lead is what the seed has before it on its line, and trail the character after it.
	lead, trail string
	// others are the values of the seed's other secrets.
	others []string
}

func (s seed) seededSecrets(node machine.Reader) []seededSecret {
	entry := node.Entry(s.key)
	open := func(secret resource.Secret) string {
		value, _ := node.OpenSecret(secret) // the agent reports a present one that can't be opened
		return value
	}
	var all []seededSecret
	for i, secret := range s.Secrets {
		seeded := seededSecret{name: secret.Name, value: open(secret)}
		seeded.lead, seeded.trail = s.surroundings(i)
		for place, earlier := range slices.Concat(entry.Resource.Secrets(), entry.FormerSecrets) {
			value := open(earlier)
			if earlier.Name != secret.Name || value != "" && value == seeded.value {
				continue
			}
			seeded.changes = seeded.changes || place < len(entry.Resource.Secrets())
			if value != "" {
				seeded.former = append(seeded.former, value)
			}
		}
		for _, other := range s.Secrets {
			if other.Name != secret.Name {
				seeded.others = append(seeded.others, open(other))
			}
		}
		all = append(all, seeded)
	}
	return all
}

func (s seededSecret) isChanging() bool { return s.changes }

// surroundings returns the lead and the trail of one of the Secrets.
func (s seed) surroundings(index int) (lead, trail string) {
	secret := s.Secrets[index]
	start := 0
	if index > 0 {
		start = s.Secrets[index-1].At + len(s.Secrets[index-1].Placeholder())
	}
	end := secret.At + len(secret.Placeholder())
	if start > secret.At || end > len(s.Content) { // filling the seed reports that
		return "\n", "\n"
	}
	lead = s.Content[start:secret.At]
	lead = strings.TrimLeft(lead[strings.LastIndexByte(lead, '\n')+1:], " \t")
	if lead == "" {
		lead = "\n"
	}
	return lead, (s.Content + "\n")[end : end+1]
}

// replaceIn returns a text with the value in place of a former one, and whether it had such a one.
func (s seededSecret) replaceIn(text string) (_ string, found bool) {
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") { // it may have lengths and checksums
		return text, false
	}
	for _, old := range s.former {
		if replaced := s.replace(text, old); replaced != text {
			return replaced, true
		}
	}
	return text, false
}

func (s seededSecret) replace(text, old string) string {
	if len(old) >= distinctiveLength && !slices.Contains(s.others, old) {
		if strings.Contains(s.value, old) { // it must not be replaced within a value that is new already
			return strings.NewReplacer(s.value, s.value, old, s.value).Replace(text)
		}
		return strings.ReplaceAll(text, old, s.value)
	}
	// A word like "admin" may stand for something else too, so it counts only in the place that the seed gave it.
	framed := "\n" + text + "\n"
	if strings.Count(framed, s.lead+old+s.trail) != 1 {
		return text
	}
	framed = strings.Replace(framed, s.lead+old+s.trail, s.lead+s.value+s.trail, 1)
	return framed[1 : len(framed)-1]
}

// isIn reports whether a text has the value. While it also has a former one, a short value may be there by chance.
func (s seededSecret) isIn(text string) bool {
	if s.value == "" || !strings.Contains(text, s.value) {
		return false
	}
	return len(s.value) >= distinctiveLength || strings.Contains("\n"+text+"\n", s.lead+s.value+s.trail) ||
		!slices.ContainsFunc(s.former, func(old string) bool { return strings.Contains(text, old) })
}
