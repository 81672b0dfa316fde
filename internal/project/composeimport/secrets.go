package composeimport

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/secret/detect"
)

// Secret is one of the module's supplied secrets.
type Secret struct {
	// Name is MODULE/NAME, as `secret set` takes it.
	Name string `json:"name"`
	// From says where the Compose project had it.
	From string `json:"from"`
	// Value is empty if the project didn't say.
	Value string `json:"-"`
}

type secret struct {
	id, token, value, from string
}

func (s *secret) placeholder() string { return placeholder.Ref{Kind: "secret", Name: s.id}.String() }

// secrets are those found so far. Equal values are one secret, so that both ends of a login change together.
type secrets struct {
	all []*secret
	ids namer
	// names has what the stack calls its services, images, users and mounts. A password may be one of those too.
	names string
	// searched caches the search of each text. deliberate has the variables that are meant as such, and
	// aren't just a $ in a password.
	searched   map[[2]string][]detect.Span
	deliberate map[string]bool
}

// A token is one word to every parser that it passes, and valid in an image's name.
const tokenFormat = "outfit0secret%dx"

var (
	nameWord  = regexp.MustCompile(`^[\w.-]+$`)
	plainWord = regexp.MustCompile(`^([a-z]+|[0-9]+|.{0,7})$`)
	shortFlag = regexp.MustCompile(`\s-[A-Za-z] ?["']?$`)
)

func newSecrets() *secrets {
	return &secrets{searched: map[[2]string][]detect.Span{}, deliberate: map[string]bool{}}
}

func (s *secrets) add(name, value, from string) *secret {
	for _, known := range s.all {
		if known.value == value && (value != "" || known.from == from) {
			return known
		}
	}
	added := &secret{s.ids.name(fmt.Sprint(len(s.all)), slug(name, "secret")), fmt.Sprintf(tokenFormat, len(s.all)), value, from}
	s.all = append(s.all, added)
	return added
}

// collectNames records the names that the stack uses, so that a password which equals one isn't replaced
// everywhere.
func (s *secrets) collectNames(from *source) {
	names := append(from.VolumeNames(), from.Name)
	for name, service := range from.Services {
		names = append(names, name, service.Image, service.User, service.ContainerName, service.WorkingDir)
		for _, volume := range from.written.Services[name].Volumes {
			names = append(names, volume.Source, volume.Target)
		}
		for key, value := range service.Environment {
			if value != nil && !detect.IsSecret(key, *value) && nameWord.MatchString(*value) && isAName(key) {
				names = append(names, *value)
			}
		}
	}
	s.names = strings.Join(names, "\n")
}

func isAName(variable string) bool {
	return slices.ContainsFunc([]string{"USER", "USERNAME", "DB", "DATABASE", "NAME", "HOST", "ADMIN"}, func(ending string) bool {
		return strings.HasSuffix(strings.ToUpper(variable), ending)
	})
}

func (s *secrets) isAlsoAName(value string) bool {
	return len(value) > 3 && strings.Contains(s.names, value)
}

// distinctive returns a secret's value if that can mean nothing else, wherever it stands.
func (s *secrets) distinctive(known *secret) (string, bool) {
	value := strings.TrimSpace(known.value)
	return value, !plainWord.MatchString(value) && !s.isAlsoAName(value)
}

func (s *secrets) byToken(token string) *secret {
	if at := slices.IndexFunc(s.all, func(known *secret) bool { return known.token == token }); at >= 0 {
		return s.all[at]
	}
	return nil
}

func (s *secrets) hasToken(text string) bool {
	return slices.ContainsFunc(s.all, func(known *secret) bool { return strings.Contains(text, known.token) })
}
