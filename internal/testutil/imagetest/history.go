package imagetest

import (
	"encoding/json"
	"os"
	"slices"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// WithHistory stores one of the layout's images again, with an entry of history for each layer. Buildah needs that of a base.
func (l Layout) WithHistory(image v1.Descriptor) v1.Descriptor {
	var manifest v1.Manifest
	Check(json.Unmarshal(Must(os.ReadFile(l.BlobPath(image.Digest))), &manifest))
	var config v1.Image
	Check(json.Unmarshal(Must(os.ReadFile(l.BlobPath(manifest.Config.Digest))), &config))
	config.Created = new(time.Unix(1, 0).UTC())
	config.History = slices.Repeat([]v1.History{{Created: config.Created, CreatedBy: "a test"}}, len(manifest.Layers))
	told := l.Manifest(l.Blob(v1.MediaTypeImageConfig, Must(json.Marshal(config))), manifest.Layers...)
	told.Platform = image.Platform
	return told
}
