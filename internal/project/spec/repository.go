package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
)

var gitRefPattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+@/-]*$`)

// Repository is an entry of `repositories`.
type Repository struct {
	Node     *yamldoc.Node     `doc:"source"`
	Name     Name              `json:"name" doc:"required"`
	Type     RepositoryType    `json:"type"`
	Enabled  bool              `json:"enabled"`
	Priority int               `json:"priority"`
	CacheTTL resource.Duration `json:"cache_ttl"`
	// Version is a git tag or commit to read each module at.
	Version GitRef `json:"version"`
	Source  Source `json:"source" doc:"required"`
}

// DefaultRepository returns an entry with only the defaults.
func DefaultRepository() Repository {
	return Repository{Type: "extensions", Enabled: true, Priority: 100, CacheTTL: resource.Duration(time.Hour)}
}

// Decode fills in the defaults.
func (r *Repository) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	*r = DefaultRepository()
	yamldoc.DecodeFields(d, n, r)
}

// Validate refuses a version that nothing would read at.
func (r *Repository) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if n.Has("version") && r.Source.Type != "" && r.Source.Type != Gitea {
		faults.Addf(n.Where("version"), "version is a git tag or commit, so it needs a gitea source; constrain a module's version under modules")
	}
}

// HoldsCredential reports whether a password or token is written out in the file.
func (p *Project) HoldsCredential() bool {
	inRepository := slices.ContainsFunc(p.Repositories, func(r Repository) bool {
		return r.Source.HTTP != nil && (r.Source.HTTP.AuthHeader.isLiteral() || r.Source.HTTP.Password.isLiteral())
	})
	inFeedURL := slices.ContainsFunc(p.Gate.Advisories, func(s AdvisorySource) bool {
		return s.IsURL() && strings.ContainsAny(string(s), "@?")
	})
	return inRepository || inFeedURL
}

func refuseRepeatedRepositories(repositories []Repository, faults *yamldoc.Faults) {
	seen := map[Name]bool{}
	for _, r := range repositories {
		if seen[r.Name] && r.Name != "" {
			faults.Addf(r.Node.Where("name"), "there is already a repository named %q", r.Name)
		}
		seen[r.Name] = true
	}
}

// RepositoryType is a label for what a repository holds.
type RepositoryType string

// UnmarshalText validates the label.
func (t *RepositoryType) UnmarshalText(text []byte) error {
	return setOneOf(t, text, "repository type")
}

// Words returns the choices.
func (RepositoryType) Words() []string {
	return []string{"core", "extensions", "platform", "workspace"}
}

// GitRef is a branch, a tag or a commit.
type GitRef string

// UnmarshalText refuses what git would read as an option, a range or a pattern.
func (r *GitRef) UnmarshalText(text []byte) error {
	written := string(text)
	if !gitRefPattern.MatchString(written) || strings.Contains(written, "..") || strings.Contains(written, "//") || strings.HasSuffix(written, "/") {
		return fmt.Errorf("%q is not the name of a git branch, tag or commit", text)
	}
	*r = GitRef(written)
	return nil
}

// SourceType is a kind of repository.
type SourceType string

// The kinds of repository.
const (
	OCI   SourceType = "oci"
	Gitea SourceType = "gitea"
	HTTP  SourceType = "http"
	Local SourceType = "local"
)

// UnmarshalText validates the word.
func (t *SourceType) UnmarshalText(text []byte) error {
	return setOneOf(t, text, "source type")
}

// Words returns the choices.
func (SourceType) Words() []string {
	return []string{string(OCI), string(Gitea), string(HTTP), string(Local)}
}

// Source is where a repository is. Only the block that Type names is set.
type Source struct {
	Type  SourceType   `json:"type" doc:"required"`
	OCI   *OCISource   `json:"oci"`
	Gitea *GiteaSource `json:"gitea"`
	HTTP  *HTTPSource  `json:"http"`
	Local *LocalSource `json:"local"`
}

// Validate checks that exactly the matching block is there.
func (s *Source) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	for _, block := range []SourceType{OCI, Gitea, HTTP, Local} {
		switch has := n.Has(string(block)); {
		case s.Type == block && !has:
			faults.Addf(n.Where("type"), "a source of type %s needs the block %q", block, block)
		case s.Type != block && s.Type != "" && has:
			faults.Addf(n.Where(string(block)), "a source of type %s takes no %q block", s.Type, block)
		}
	}
}

// TokenPath returns the block's auth_token_path, if it has one.
func (s *Source) TokenPath() Credential {
	switch {
	case s.OCI != nil:
		return s.OCI.AuthTokenPath
	case s.Gitea != nil:
		return s.Gitea.AuthTokenPath
	default:
		return Credential{}
	}
}

// LocalSource is a folder of <name>/[<version>/]module.yaml.
type LocalSource struct {
	Path LocalPath `json:"path" doc:"required"`
	// Watch makes `plan --watch` follow the folder.
	Watch bool `json:"watch"`
}
