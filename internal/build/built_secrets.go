package build

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/build/buildtool"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/secret/redact"
)

// shortestSought is the length from which a secret in a layer is no chance match.
const shortestSought = 12

// buildSecrets are those of one build. Outfit reads their values only to keep them out of the image and the output.
type buildSecrets struct {
	sources []buildtool.Secret
	// values has one for each source.
	values [][]byte
}

func readBuildSecrets(i project.Image) (s buildSecrets, _ error) {
	for _, id := range slices.Sorted(maps.Keys(i.Build.Secrets)) {
		stated := i.Build.Secrets[id]
		source := buildtool.Secret{ID: string(id), Env: string(stated.Env), File: project.Resolve(i.Folder, string(stated.File))}
		value, err := valueOf(source)
		if err != nil {
			return s, fault.Invalid.Errorf("%s: the build secret %s: %w", i.Build.Source.Get("secrets").Where(string(id)), id, err)
		}
		s.sources = append(s.sources, source)
		s.values = append(s.values, bytes.TrimSpace(value))
	}
	return s, nil
}

func valueOf(source buildtool.Secret) ([]byte, error) {
	switch {
	case strings.ContainsAny(source.File, `,"`):
		return nil, fmt.Errorf("builders can't read a path with a comma or a quote, as in %s", source.File)
	case source.File != "":
		return os.ReadFile(source.File)
	case os.Getenv(source.Env) == "":
		return nil, fmt.Errorf("the variable %s is empty or not set", source.Env)
	default:
		return []byte(os.Getenv(source.Env)), nil
	}
}

func (s buildSecrets) redactor() *strings.Replacer {
	var parts []string
	for _, value := range s.values {
		parts = append(parts, redact.PartsOf(string(value))...)
	}
	return redact.New(parts)
}

// refuseIn fails as soon as write has written a secret.
func (s buildSecrets) refuseIn(where string, write func(io.Writer) error) error {
	search := &secretSearch{buildSecrets: s, where: where}
	for _, value := range s.values {
		search.overlap = max(search.overlap, len(value)-1)
	}
	return write(search)
}

// leakError has the id of a secret that an image holds.
type leakError struct {
	error
	id string
}

func (e leakError) Unwrap() error { return e.error }

func leakOf(id, where string) error {
	err := fault.WithHint(fault.Refused.Errorf("the build secret %s is in %s", id, where),
		"have the RUN that mounts it leave no copy behind; a value that belongs in the image goes under args")
	return leakError{error: err, id: id}
}

// secretSearch keeps the end of each write, since a secret may span two.
type secretSearch struct {
	buildSecrets
	where   string
	overlap int
	window  []byte
}

func (s *secretSearch) Write(p []byte) (int, error) {
	if len(s.values) == 0 {
		return len(p), nil
	}
	s.window = append(s.window, p...)
	for n, value := range s.values {
		if len(value) >= shortestSought && bytes.Contains(s.window, value) {
			return 0, leakOf(s.sources[n].ID, s.where)
		}
	}
	s.window = append(s.window[:0], s.window[max(len(s.window)-s.overlap, 0):]...)
	return len(p), nil
}
