package imagetest

import (
	"encoding/json"
	"os"
	"path/filepath"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// WithHealthcheck stores one of the layout's images again, with a HEALTHCHECK in Docker's JSON.
func (l Layout) WithHealthcheck(image v1.Descriptor, healthcheck string) v1.Descriptor {
	read := func(blob v1.Descriptor) []byte {
		return Must(os.ReadFile(filepath.Join(string(l), "blobs/sha256", blob.Digest.Encoded())))
	}
	var manifest v1.Manifest
	Check(json.Unmarshal(read(image), &manifest))
	var described struct {
		v1.Image
		Config map[string]json.RawMessage `json:"config"`
	}
	Check(json.Unmarshal(read(manifest.Config), &described))
	described.Config["Healthcheck"] = json.RawMessage(healthcheck)
	checked := l.Manifest(l.Blob(v1.MediaTypeImageConfig, Must(json.Marshal(described))), manifest.Layers...)
	checked.Platform = image.Platform
	return checked
}
