package gate

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/compose"
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/fault"
	"github.com/outfit/outfit/internal/image"
	"github.com/outfit/outfit/internal/project"
)

// composeImage writes every platform of a composed image into the store.
func (g *Gate) composeImage(i project.Image) (v1.Descriptor, error) {
	created, err := sourceDate()
	if err != nil {
		return v1.Descriptor{}, err
	}
	locate := func(written string) (fs.FS, string) {
		path := project.Resolve(i.Folder, written)
		return os.DirFS(filepath.Dir(path)), filepath.Base(path)
	}
	var manifests []v1.Descriptor
	for _, platform := range i.PlatformsOr(image.Linux(runtime.GOARCH)) {
		var faults document.Faults
		recipe := i.Recipe(platform, &faults)
		if err := faults.Err(); err != nil {
			return v1.Descriptor{}, err
		}
		layers, err := compose.Plan(recipe, platform, locate)
		if err != nil {
			return v1.Descriptor{}, err
		}
		manifest, err := compose.Write(g.Embedded.Blobs.Create, layers, recipe.Config, platform, created)
		if err != nil {
			return v1.Descriptor{}, err
		}
		manifests = append(manifests, manifest)
	}
	return compose.Join(g.Embedded.Blobs.Create, manifests)
}

func sourceDate() (time.Time, error) {
	written := cmp.Or(os.Getenv("SOURCE_DATE_EPOCH"), "0")
	seconds, err := strconv.ParseUint(written, 10, 33)
	if err != nil {
		return time.Time{}, fault.Invalid.Errorf("SOURCE_DATE_EPOCH is %q, which is not a number of seconds", written)
	}
	return time.Unix(int64(seconds), 0), nil
}
