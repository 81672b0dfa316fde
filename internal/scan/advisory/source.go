package advisory

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/scan/osv"
)

// PublicFeeds is where OSV publishes a zip for each ecosystem.
const PublicFeeds = "https://osv-vulnerabilities.storage.googleapis.com"

// source is one origin of records, with an index of its own.
type source struct {
	// name is that of its files in the folder.
	name string
	// shown is its path, or its URL without credentials and query.
	shown string
	// url is nil for a local source.
	url *url.URL
	// family is set for the feed of one ecosystem.
	family string
	// mirror is the root of the mirror whose lists describe this feed.
	mirror *url.URL
	// public is set for a feed from its own publisher, OSV or Oracle.
	public           bool
	holdsCollections bool
	// kept means that its index can't be made again here.
	kept bool
}

func importsSource() source { return source{name: "imports", shown: "imports", kept: true} }

// sources are what a project has configured.
type sources struct {
	// always are needed by every image.
	always []source
	// mirrors have a feed for each ecosystem.
	mirrors []source
}

func parseSources(written []string, defaultFeed bool) (sources, error) {
	if defaultFeed {
		written = append(slices.Clone(written), PublicFeeds)
	}
	var all sources
	for _, text := range written {
		s, err := parseSource(text)
		if err != nil {
			return sources{}, err
		}
		kind := &all.always
		if s.url != nil && !isCollection(s.url.Path) && !strings.EqualFold(path.Ext(s.url.Path), ".json") {
			kind = &all.mirrors
		}
		if !slices.ContainsFunc(*kind, func(other source) bool { return other.name == s.name }) {
			*kind = append(*kind, s)
		}
	}
	return all, nil
}

func parseSource(text string) (source, error) {
	if scheme, _, _ := strings.Cut(strings.ToLower(text), "://"); scheme != "http" && scheme != "https" {
		return source{name: nameOf("local", text), shown: text}, nil
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" {
		return source{}, fault.Invalid.Errorf("a URL in gate.advisories is malformed, and isn't shown as it may hold a password; correct it")
	}
	shown := strings.TrimSuffix(show(address), "/")
	if address.User != nil && address.Scheme == "http" && !resource.IsLoopback(address.Host) {
		return source{}, fault.Invalid.Errorf("the password for %s would travel unencrypted; use https in gate.advisories", shown)
	}
	return source{name: nameOf("feed", shown+"?"+address.RawQuery), shown: shown, url: address}, nil
}

func nameOf(kind, origin string) string {
	sum := sha256.Sum256([]byte(origin))
	return fmt.Sprintf("%s-%x", kind, sum[:8])
}

func show(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path, RawPath: address.RawPath}).String()
}

// feed returns a mirror's feed for one ecosystem.
func (s source) feed(family string) source {
	escaped := url.PathEscape(family)
	feed := source{name: s.name + "-" + escaped, family: family, public: s.shown == PublicFeeds}
	switch {
	case family != osv.OracleLinux:
		feed.url = s.url.JoinPath(escaped, "all.zip")
		feed.mirror = s.url
	case feed.public:
		feed.url, _ = url.Parse(OracleFeed) // a constant
	default:
		feed.url = s.url.JoinPath(escaped, oracleFile)
	}
	feed.shown = show(feed.url)
	return feed
}

// sibling returns the URL of a file beside a mirror's zip.
func (s source) sibling(name string) *url.URL {
	return s.mirror.JoinPath(url.PathEscape(s.family), url.PathEscape(name))
}

// familyIn returns the ecosystem of the mirror's feed that has a name, if there is one.
func (s source) familyIn(name string) (string, bool) {
	escaped, found := strings.CutPrefix(name, s.name+"-")
	family, err := url.PathUnescape(escaped)
	return family, found && err == nil
}

// needed returns the sources that images with these ecosystems are judged by.
func (all sources) needed(families []string) ([]source, error) {
	needed := withCollections(all.always)
	for _, mirror := range all.mirrors {
		for _, family := range families {
			if strings.Trim(family, ".") == "" {
				return nil, errors.New("an ecosystem has no name, so it has no feed; name one such as Debian")
			}
			needed = append(needed, mirror.feed(family))
		}
	}
	return needed, nil
}

func (all sources) none() bool { return len(all.always)+len(all.mirrors) == 0 }
