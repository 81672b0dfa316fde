package oci

import (
	"strings"

	"github.com/opencontainers/go-digest"
)

// KeepPrefix begins every KeepTag.
const KeepPrefix = "keep-"

// KeepTag is what a store lists an image under. It cuts a long digest to fit, so it is the manifest under it that counts.
func KeepTag(id digest.Digest) string {
	_, hex, _ := strings.Cut(string(id), ":") // Encoded would panic on a malformed one, which a status may hold
	return KeepPrefix + hex[:min(len(hex), 64)]
}
