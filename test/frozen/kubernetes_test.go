package frozen

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/outfit/outfit/api/v1alpha1"
	"github.com/outfit/outfit/internal/imagetest"
)

type customResource interface {
	v1alpha1.MirroredImage | v1alpha1.NodeVersion
}

func TestCustomResourcesDecodeStrictlyAndLoseNothing(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		roundTrip[v1alpha1.MirroredImage](s, "kubernetes/mirroredimage.json")
		roundTrip[v1alpha1.NodeVersion](s, "kubernetes/nodeversion.json")
	})
}

func roundTrip[T customResource](s *site, name string) {
	s.t.Helper()
	var resource T
	decoder := json.NewDecoder(strings.NewReader(s.read(name)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&resource); err != nil {
		s.t.Fatalf("%s: %v", name, err)
	}
	s.keepsValues(name, string(imagetest.Must(json.Marshal(resource))))
}
