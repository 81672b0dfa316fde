package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
)

var (
	// readsAnyKey matches a template that passes a consumer's values on, or goes through them, whatever their keys.
	readsAnyKey = regexp.MustCompile(`\.values\s*(?:-?\}\}|[|)])|"values"|json\s+\$?\.(?:given\b|\s*-?\}\})|\.given\.\w+\s*\|`)
	keyLike     = regexp.MustCompile(`[\w-]+`)
)

// asksForLogin reports whether ignoring a contributed key would serve a page to everyone.
func (b *binding) asksForLogin(pair yamldoc.Pair) bool {
	return b.Provision == routeProvision && pair.Key == basicAuthKey && !isEmpty(pair.Value)
}

// checkIgnoredKeys is for a provider with no accepts. It finds the contributed keys that the module never names.
// That proves little, so it is only a warning, unless the key is a login.
func (m *installer) checkIgnoredKeys() {
	if m.declaresKeys() || m.module.Incomplete || len(m.consumersOf) == 0 {
		return
	}
	own := m.ownText()
	passesAllOn := readsAnyKey.MatchString(own)
	named := map[string]bool{}
	for _, word := range keyLike.FindAllString(own, -1) {
		named[word] = true
	}
	for _, provision := range m.module.Offers() {
		// A program in an image may read the received file, unless a template does that job.
		_, receives := m.places.Receives[provision]
		mayReadAny := passesAllOn || receives && !strings.Contains(own, ".given")
		staying, _ := splitLeaving(m.consumersOf[provision])
		for _, b := range staying {
			m.reportIgnoredKeys(b, named, mayReadAny)
		}
	}
}

func (m *installer) reportIgnoredKeys(b *binding, named map[string]bool, mayReadAny bool) {
	for _, pair := range b.values.Entries() {
		opensPort := pair.Key == portKey && len(b.offered) > 0
		if named[pair.Key] || opensPort || isEmpty(pair.Value) || yamldoc.IsExtension(pair.Key) {
			continue
		}
		provider := fmt.Sprint(m.Module, " ", m.module.Version)
		problem := fmt.Sprintf("%s never reads the key %q of %s", provider, pair.Key, b.Provision)
		const fix = "remove the key, or use a version of the provider that lists it under accepts"
		switch {
		case mayReadAny && b.asksForLogin(pair):
			m.warnOnce(fmt.Sprintf("%s: %s doesn't say that it reads %s, so the page may be served with no login; %s", pair.At, provider, pair.Key, fix))
		case mayReadAny:
		case b.asksForLogin(pair) && m.fleet.Past == nil:
			m.node.faults.Addf(pair.At, "%s, so the page is served with no login; %s", problem, fix)
		default:
			m.warnOnce(fmt.Sprintf("%s: %s; %s", pair.At, problem, fix))
		}
	}
}

func (m *installer) warnOnce(warning string) {
	if !slices.Contains(m.out.Warnings, warning) {
		m.out.Warnings = append(m.out.Warnings, warning)
	}
}

// ownText returns the module's files, and the contents and commands of its resources.
func (m *installer) ownText() string {
	var all strings.Builder
	for _, read := range m.out.sources {
		if read.module == m.Use.Module && read.blob == "" {
			fmt.Fprintln(&all, string(read.content))
		}
	}
	for _, entry := range slices.Concat(m.module.Install, m.module.Phases) {
		for _, key := range []string{"content", "unit", "entrypoint", "command"} {
			for _, word := range itemsOf(entry.Get(key)) {
				fmt.Fprintln(&all, word.Text)
			}
		}
	}
	return all.String()
}
