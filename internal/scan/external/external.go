// Package external asks other scanners about an image: Trivy and Grype as programs, and Zot
// through its search API. Whatever falls short of a whole answer about that very image is an
// error, and whatever the scanner had no advisories for is a gap.
package external

import (
	"errors"

	"github.com/opencontainers/go-digest"
)

// ErrPending means that the scanner has no answer yet, and may have one later.
var ErrPending = errors.New("the scan has no result yet")

// Image is one platform of an image.
type Image struct {
	Platform string
	Manifest digest.Digest
	// Layout is for programs: an OCI layout that lists just that manifest. It is only read.
	Layout string
	// Repository is for Zot: the path in the registry, such as shop/candidates/nginx.
	Repository string
}

// Options are for the scanners that are programs.
type Options struct {
	// Offline makes the program use the database that it has, and contact nothing.
	Offline bool
	// Env overrides this process's environment, and is filtered like it.
	Env []string
}
