package resource

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Resource is one thing on a node. In JSON its body's keys stand beside its own.
type Resource struct {
	// ID is <module>.<id>.
	ID string
	// RestartOn lists the earlier resources whose change restarts or reruns this one.
	RestartOn []string
	// Ready must pass before the next resource is applied.
	Ready *Check
	Body  Body
}

// Key identifies what a resource occupies on the node, so that renaming a file's id
// or moving it to another module doesn't remove and remake it.
type Key string

// Key returns what r occupies.
func (r Resource) Key() Key {
	subject := r.ID
	if path, ok := r.Path(); ok {
		subject = string(path)
	} else if body, ok := r.Body.(hasIdentity); ok {
		subject = body.identity()
	}
	return Key(r.Body.Type() + ":" + subject)
}

// Module returns the name of the module that r belongs to.
func (r Resource) Module() string {
	module, _ := SplitID(r.ID)
	return module
}

// OwnModule is the module in the ids of Outfit's own resources, so no module may have this name.
const OwnModule = "outfit"

// SplitID returns a resource's module, and its name within the module.
func SplitID(id string) (module, name string) {
	module, name, _ = strings.Cut(id, ".")
	return module, name
}

// Fingerprint changes when the body does, other than in keys whose handler compares them with the node itself.
func Fingerprint(body Body) digest.Digest {
	if partly, ok := body.(interface{ fingerprinted() Body }); ok {
		body = partly.fingerprinted()
	}
	return digest.FromBytes(encode(body))
}

// SameBody also compares the keys that Fingerprint leaves out.
func SameBody(a, b Body) bool { return bytes.Equal(encode(a), encode(b)) }

// Fields returns the JSON of each of r's keys, for comparing and showing.
func (r Resource) Fields() map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(encode(r), &fields); err != nil {
		panic(err) // encode gives an object
	}
	return fields
}

type header struct {
	ID        string   `json:"id"`
	Type      string   `json:"type"`
	RestartOn []string `json:"restart_on,omitempty"`
	Ready     *Check   `json:"ready,omitempty"`
}

// MarshalJSON writes r as one flat object.
func (r Resource) MarshalJSON() ([]byte, error) {
	head := encode(header{r.ID, r.Body.Type(), r.RestartOn, r.Ready})
	head[len(head)-1] = ','
	return append(head, encode(r.Body)[1:]...), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (r *Resource) UnmarshalJSON(data []byte) error {
	var head header
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	for _, body := range NewBodies() {
		if body.Type() == head.Type {
			*r = Resource{head.ID, head.RestartOn, head.Ready, body}
			return json.Unmarshal(data, body)
		}
	}
	return fmt.Errorf("resource %q has the unknown type %q", head.ID, head.Type)
}

// encode is json.Marshal without HTML escapes, for types that can't fail to encode.
func encode[T any](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(out.Bytes())
}
