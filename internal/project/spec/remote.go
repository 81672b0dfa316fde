package spec

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/distribution/reference"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project/placeholder"
)

var (
	mediaTypePattern    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9!#$&^_.+-]{0,126}/[A-Za-z0-9][A-Za-z0-9!#$&^_.+-]{0,126}$`)
	organizationPattern = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)*$`)
	variablePattern     = regexp.MustCompile(`^\w+$`)
)

// OCISource is a registry's namespace, with a repository for each module and a tag for each version.
type OCISource struct {
	Registry  RegistryHost `json:"registry" doc:"required"`
	Namespace Namespace    `json:"namespace" doc:"required"`
	// AuthTokenPath is used in place of Docker's credentials.
	AuthTokenPath      Credential `json:"auth_token_path"`
	TLSEnabled         bool       `json:"tls_enabled"`
	InsecureSkipVerify bool       `json:"insecure_skip_verify"`
	// Platform chooses among the manifests of a tag that is an index.
	Platform  *oci.Platform `json:"platform"`
	MediaType MediaType     `json:"media_type"`
}

// Decode fills in the defaults.
func (s *OCISource) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	s.TLSEnabled = true
	yamldoc.DecodeFields(d, n, s)
}

// Validate refuses a check of certificates that would never be made.
func (s *OCISource) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if s.InsecureSkipVerify && !s.TLSEnabled {
		faults.Addf(n.Where("insecure_skip_verify"), "insecure_skip_verify has no effect with tls_enabled: false; keep one of them")
	}
}

// GiteaSource is an organization on any git server, with a git repository for each module.
type GiteaSource struct {
	URL           ServerURL    `json:"url" doc:"required"`
	Organization  Organization `json:"organization" doc:"required"`
	AuthTokenPath Credential   `json:"auth_token_path"`
	UseSSH        bool         `json:"use_ssh"`
	// Branch makes its head each module's only version, in place of the tags.
	Branch GitRef `json:"branch"`
	// TLSEnabled, if false, lets the token travel to an http URL that isn't on loopback.
	TLSEnabled bool `json:"tls_enabled"`
}

// Decode fills in the defaults.
func (s *GiteaSource) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	s.TLSEnabled = true
	yamldoc.DecodeFields(d, n, s)
}

// Validate checks that the token would be used, and safely.
func (s *GiteaSource) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if s.URL.Scheme == "ssh" && n.Has("auth_token_path") {
		faults.Addf(n.Where("auth_token_path"), "a token has no use with an ssh URL; your ssh set-up logs in")
	}
	checkTransport(n, s.URL, s.TLSEnabled, n.Has("auth_token_path"), faults)
}

// HTTPSource is a folder on a web server, with index.json and the archives that it lists.
type HTTPSource struct {
	URL ServerURL `json:"url" doc:"required"`
	// AuthHeader is "NAME: VALUE", or the value of Authorization.
	AuthHeader Credential `json:"auth_header"`
	BasicAuth  bool       `json:"basic_auth"`
	Username   Credential `json:"username"`
	Password   Credential `json:"password"`
	// TLSEnabled, if false, lets credentials travel to an http URL that isn't on loopback.
	TLSEnabled bool `json:"tls_enabled"`
}

// Decode fills in the defaults.
func (s *HTTPSource) Decode(d *yamldoc.Decoder, n *yamldoc.Node) {
	s.TLSEnabled = true
	yamldoc.DecodeFields(d, n, s)
}

// Validate checks that the credentials are whole, and would travel safely.
func (s *HTTPSource) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if s.URL.Scheme == "ssh" {
		faults.Addf(n.Where("url"), "an http source needs an https or http URL")
	}
	for _, key := range []string{"username", "password"} {
		if s.BasicAuth && !n.Has(key) {
			faults.Addf(n.Where("basic_auth"), "basic_auth needs a %s", key)
		} else if !s.BasicAuth && n.Has(key) {
			faults.Addf(n.Where(key), "the %s would not be sent; add basic_auth: true", key)
		}
	}
	checkTransport(n, s.URL, s.TLSEnabled, s.BasicAuth || n.Has("auth_header"), faults)
}

func checkTransport(n *yamldoc.Node, at ServerURL, tlsEnabled, hasCredentials bool, faults *yamldoc.Faults) {
	switch {
	case at.Scheme == "":
	case !tlsEnabled && at.Scheme != "http":
		faults.Addf(n.Where("tls_enabled"), "tls_enabled: false goes only with an http URL")
	case tlsEnabled && hasCredentials && at.Scheme == "http" && !resource.IsLoopback(at.Host):
		faults.Addf(n.Where("url"), "credentials would travel to %s in the clear; use https, or accept that with tls_enabled: false", at.Host)
	}
}

// ServerURL is an https, http or ssh URL, with no password, query or closing slash.
type ServerURL struct{ url.URL }

// UnmarshalText validates the URL. Its errors don't repeat the text, which may hold a password.
func (u *ServerURL) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(strings.TrimRight(string(text), "/"))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" && parsed.Scheme != "ssh" ||
		strings.HasPrefix(parsed.Host, "-") || strings.HasPrefix(parsed.User.Username(), "-") || placeholder.In(string(text)) {
		return errors.New("this is not a whole URL, such as https://example.com/modules")
	}
	_, hasPassword := parsed.User.Password()
	if hasPassword || parsed.User != nil && parsed.Scheme != "ssh" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return errors.New("a repository's URL takes no login or query; give credentials in the keys for them")
	}
	u.URL = *parsed
	return nil
}

// Credential is text that may hold ${env:NAME}. It is filled only when it is needed, and
// is never shown.
type Credential struct{ template *placeholder.Template }

// UnmarshalText checks the placeholders.
func (c *Credential) UnmarshalText(text []byte) error {
	template, err := placeholder.Parse(string(text))
	if err != nil || len(text) == 0 {
		return errors.New("a credential can't be empty, or hold a placeholder that isn't closed")
	}
	for _, ref := range template.Refs {
		if ref.Kind != "env" || !variablePattern.MatchString(ref.Name) {
			return errors.New("the only placeholder that a credential takes is ${env:NAME}")
		}
	}
	c.template = &template
	return nil
}

// isLiteral reports whether the text itself is the secret.
func (c Credential) isLiteral() bool { return c.template != nil && len(c.template.Refs) == 0 }

// Fill returns the text. A variable that is unset or empty is an error.
func (c Credential) Fill(getenv func(string) string) (string, error) {
	if c.template == nil {
		return "", nil
	}
	return c.template.Fill(func(ref placeholder.Ref) (string, error) {
		if value := getenv(ref.Name); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("the environment variable %s is not set", ref.Name)
	})
}

// Namespace is a path in a registry.
type Namespace string

// UnmarshalText validates the path.
func (s *Namespace) UnmarshalText(text []byte) error {
	written := strings.Trim(string(text), "/")
	if named, err := reference.ParseNamed("example.com/" + written + "/module"); err != nil || !reference.IsNameOnly(named) {
		return fmt.Errorf("%q is not a path in a registry, such as shop/modules", text)
	}
	*s = Namespace(written)
	return nil
}

// MediaType is TYPE/SUBTYPE.
type MediaType string

// UnmarshalText validates the type.
func (t *MediaType) UnmarshalText(text []byte) error {
	if !mediaTypePattern.Match(text) {
		return fmt.Errorf("%q is not a media type such as application/vnd.example.module.v1.tar+gzip", text)
	}
	*t = MediaType(text)
	return nil
}

// Organization is the owner of git repositories, or a path of groups.
type Organization string

// UnmarshalText validates the name.
func (o *Organization) UnmarshalText(text []byte) error {
	if !organizationPattern.Match(text) {
		return fmt.Errorf("%q is not the name of an organization or user", text)
	}
	*o = Organization(text)
	return nil
}
