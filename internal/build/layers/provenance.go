package layers

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/oci"
)

const (
	statementType = "application/vnd.in-toto+json"
	predicateType = "https://slsa.dev/provenance/v1"
	builder       = "https://github.com/outfit/outfit"
	buildType     = builder + "/compose/v1"

	predicateAnnotation = "in-toto.io/predicate-type"
	buildAnnotation     = "dev.outfit.build-type"
)

// Kind is what a layer was made from.
type Kind string

// The kinds. Upstream is for an image that is neither composed nor built.
const (
	FromBase       Kind = "base"
	FromImage      Kind = "image"
	FromLocal      Kind = "file"
	FromURL        Kind = "url"
	FromLinks      Kind = "links"
	FromDockerfile Kind = "dockerfile"
	FromUpstream   Kind = "upstream"
)

// Source is where a layer came from.
type Source struct {
	Kind Kind `json:"kind"`
	// From is a reference, a path as written, or a URL with no query.
	From   string        `json:"from,omitempty"`
	Digest digest.Digest `json:"digest,omitempty"`
	Src    string        `json:"src,omitempty"`
	Dest   string        `json:"dest,omitempty"`
	// Via are the sources of From's own layers, if From was composed too.
	Via []Source `json:"via,omitempty"`
}

// Of narrows the source to one path of its layer. If Via then has several, it came by one of them.
func (s Source) Of(name string) Source {
	if within, inside := cutFolder(name, s.Dest); inside {
		s.Dest = name
		if s.Src != "" {
			s.Src = path.Join(s.Src, within)
		} else if s.Kind == FromLocal && within != "" {
			s.Src = within[1:]
		}
	}
	if s.Kind != FromBase {
		name = s.Src
	}
	// Any layer that covers the path may have given it, back to one that is just that path.
	var possible []Source
	for _, via := range slices.Backward(s.Via) {
		_, inside := cutFolder(name, via.Dest)
		mayCover := inside || via.Dest == "" || len(s.Via) == 1
		narrowed := via.Of(name)
		if mayCover && !slices.ContainsFunc(possible, narrowed.equal) {
			possible = append(possible, narrowed)
		}
		if via.Dest == name {
			break
		}
	}
	s.Via = possible
	return s
}

func (s Source) equal(other Source) bool { return reflect.DeepEqual(s, other) }

func cutFolder(name, folder string) (within string, inside bool) {
	within, inside = strings.CutPrefix(name, strings.TrimSuffix(folder, "/"))
	return within, folder != "" && inside && (within == "" || within[0] == '/')
}

// Provenance is what an image was composed from.
type Provenance struct {
	Matrix map[string]string `json:"matrix,omitempty"`
	Epoch  int64             `json:"source_date_epoch"`
	// Layers has each platform's, lowest first.
	Layers map[string][]Source `json:"layers"`
}

// statement is an in-toto statement with SLSA's provenance. It has no date, so that it is as reproducible as its image.
type statement struct {
	Type          string               `json:"_type"`
	Subject       []resourceDescriptor `json:"subject"`
	PredicateType string               `json:"predicateType"`
	Predicate     struct {
		BuildDefinition struct {
			BuildType            string               `json:"buildType"`
			ExternalParameters   Provenance           `json:"externalParameters"`
			ResolvedDependencies []resourceDescriptor `json:"resolvedDependencies"`
		} `json:"buildDefinition"`
		RunDetails struct {
			Builder struct {
				ID string `json:"id"`
			} `json:"builder"`
		} `json:"runDetails"`
	} `json:"predicate"`
}

type resourceDescriptor struct {
	Name   string                      `json:"name"`
	Digest map[digest.Algorithm]string `json:"digest"`
}

func resourceOf(name string, id digest.Digest) resourceDescriptor {
	return resourceDescriptor{name, map[digest.Algorithm]string{id.Algorithm(): id.Encoded()}}
}

// NewProvenance returns one with no layers yet.
func NewProvenance(matrix map[string]string, created time.Time) Provenance {
	return Provenance{matrix, created.Unix(), map[string][]Source{}}
}

// Attach stores the provenance as a referrer of its image.
func (p Provenance) Attach(sink Sink, name string, root v1.Descriptor) (oci.Attachment, error) {
	s := statement{Type: "https://in-toto.io/Statement/v1", Subject: []resourceDescriptor{resourceOf(name, root.Digest)}, PredicateType: predicateType}
	definition := &s.Predicate.BuildDefinition
	definition.BuildType = buildType
	definition.ExternalParameters = p
	s.Predicate.RunDetails.Builder.ID = builder
	var inputs [][2]string
	for _, layers := range p.Layers {
		for _, source := range layers {
			if source.Digest != "" {
				inputs = append(inputs, [2]string{source.From, source.Digest.String()})
			}
		}
	}
	slices.SortFunc(inputs, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	for _, input := range slices.Compact(inputs) {
		definition.ResolvedDependencies = append(definition.ResolvedDependencies, resourceOf(input[0], digest.Digest(input[1])))
	}
	return Attach(sink, root, statementType, map[string]string{predicateAnnotation: predicateType, buildAnnotation: buildType}, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(s)
	})
}

// IsProvenance reports whether an attachment is one that Outfit wrote.
func IsProvenance(a oci.Attachment) bool {
	return a.Manifest.Annotations[buildAnnotation] == buildType
}

// ParseProvenance reads the document of such an attachment.
func ParseProvenance(data []byte) (Provenance, error) {
	var s statement
	if err := json.Unmarshal(data, &s); err != nil {
		return Provenance{}, fmt.Errorf("its provenance is not valid: %w", err)
	}
	if s.Predicate.BuildDefinition.BuildType != buildType {
		return Provenance{}, errors.New("its provenance is of another kind")
	}
	return s.Predicate.BuildDefinition.ExternalParameters, nil
}

// Of returns the sources of a platform's layers, or nil unless it has one for each. A built image says them itself.
func (p Provenance) Of(r oci.Runnable) []Source {
	if sources := p.Layers[r.Platform.String()]; len(sources) == len(r.Manifest.Layers) {
		return sources
	}
	return builtSources(r.Manifest)
}
