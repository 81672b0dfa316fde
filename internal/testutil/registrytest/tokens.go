package registrytest

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var repositoryInPath = regexp.MustCompile(`^/v2/(.+?)/(manifests|blobs|tags|referrers)/`)

// Tokens is the token service of Docker's authentication scheme. It gives user:secret
// whatever is asked for, and holds each token to its scopes.
type Tokens struct {
	// Secretive answers only those who may push, as some registries do of a new repository.
	Secretive bool

	mu     sync.Mutex
	scopes map[string][]string
}

// Expire ends every token given so far.
func (t *Tokens) Expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scopes = nil
}

// Guard is a Fault that serves /token and asks for one everywhere else.
func (t *Tokens) Guard(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.URL.Path == "/token" {
		t.issue(w, r)
		return
	}
	needed := scopesFor(r)
	t.mu.Lock()
	granted, valid := t.scopes[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	t.mu.Unlock()
	if valid && !slices.ContainsFunc(needed, func(scope string) bool { return !slices.Contains(granted, scope) }) {
		if t.Secretive && !slices.ContainsFunc(granted, func(scope string) bool { return strings.HasSuffix(scope, ":push") }) {
			Refuse(http.StatusForbidden, "DENIED")(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
		return
	}
	challenge := fmt.Sprintf(`Bearer realm="http://%s/token",service="test",scope=%q`, r.Host, strings.Join(needed, " "))
	Refuse(http.StatusUnauthorized, "UNAUTHORIZED", "WWW-Authenticate", challenge)(w, r, next)
}

func scopesFor(r *http.Request) []string {
	match := repositoryInPath.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return nil
	}
	action := "push"
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		action = "pull"
	case http.MethodDelete:
		action = "delete"
	}
	needed := []string{"repository:" + match[1] + ":" + action}
	if from := r.URL.Query().Get("from"); from != "" {
		needed = append(needed, "repository:"+from+":pull")
	}
	return needed
}

func (t *Tokens) issue(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); user != "user" || password != "secret" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	token := rand.Text()
	granted := []string{}
	for _, scope := range r.URL.Query()["scope"] {
		cut := strings.LastIndexByte(scope, ':') + 1
		for action := range strings.SplitSeq(scope[cut:], ",") {
			granted = append(granted, scope[:cut]+action)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.scopes == nil {
		t.scopes = map[string][]string{}
	}
	t.scopes[token] = granted
	_, _ = fmt.Fprintf(w, `{"token": %q}`, token)
}
