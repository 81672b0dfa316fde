package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/ignore"
	"github.com/outfit/outfit/internal/build/buildcontext"
	"github.com/outfit/outfit/internal/build/dockerfile"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
)

// ErrNoDockerfile means that a built image's source isn't on this machine.
var ErrNoDockerfile = errors.New("there is no Dockerfile")

// Source is what an image is built from, as it was when it was read.
type Source struct {
	image   project.Image
	context ignore.Context
	// workspace is the folder in the cache that belongs to this context. It need not exist.
	workspace string

	written    digest.Digest
	dockerfile *dockerfile.File
	files      buildcontext.Listing
	// envFiles are left out of the context, though its ignore file doesn't say so.
	envFiles []string
}

// ReadSource reads the Dockerfile and the context of a built image. It runs and contacts nothing.
func ReadSource(ctx context.Context, p *project.Project, i project.Image) (*Source, error) {
	s := &Source{image: i, context: p.ContextOf(i)}
	key := digest.FromString(s.context.Folder + "\n" + s.context.IgnoreFile()).Encoded()[:16]
	s.workspace = filepath.Join(p.Cache, project.BuildsFolder, key)
	shown, _ := filepath.Rel(p.Folder, s.context.Dockerfile) // both are absolute
	content, err := os.ReadFile(s.context.Dockerfile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, invalid(fmt.Errorf("%s: %w at %s", i.Source.Where("build"), ErrNoDockerfile, shown))
	} else if err != nil {
		return nil, err
	}
	s.written = digest.FromBytes(content)
	s.dockerfile, err = dockerfile.Parse(shown, content)
	if err != nil {
		return nil, invalid(err)
	}
	if err := s.readContext(ctx); err != nil {
		return nil, fmt.Errorf("reading its context: %w", err)
	}
	return s, nil
}

func (s *Source) readContext(ctx context.Context) error {
	omitted, envFiles, err := s.context.Omitted()
	if err != nil {
		return err
	}
	s.envFiles = envFiles
	s.files, err = buildcontext.Read(ctx, s.context.Folder, omitted, filepath.Join(s.workspace, "source.sums"))
	return err
}

func (s *Source) args() map[string]string {
	args := map[string]string{}
	for name, value := range s.image.Build.Args {
		args[string(name)] = string(value)
	}
	return args
}

func (s *Source) plan(platform, native oci.Platform) (*dockerfile.Plan, error) {
	options := dockerfile.Options{Target: string(s.image.Build.Target), Args: s.args(), Platform: platform, Native: native}
	plan, err := s.dockerfile.Plan(options)
	return plan, invalid(err)
}

// Inputs returns the images that the Dockerfile reads on some platforms.
func (s *Source) Inputs(platforms []oci.Platform) (inputs []spec.Input, _ error) {
	for _, platform := range platforms {
		plan, err := s.plan(platform, oci.Linux(runtime.GOARCH))
		if err != nil {
			return nil, err
		}
		for _, image := range plan.Images() {
			in := spec.Input{At: s.image.Source.Where("build"), IsBase: true, Image: image.Source}
			if !slices.Contains(inputs, in) {
				inputs = append(inputs, in)
			}
		}
	}
	return inputs, nil
}

// Hash covers all that decides the image, given its inputs' digests. Of the secrets it has only the ids.
func (s *Source) Hash(platforms []oci.Platform, pinned map[string]digest.Digest) digest.Digest {
	inputs := map[string]digest.Digest{}
	maps.Copy(inputs, pinned)           // so that none and nil are alike
	covered, _ := json.Marshal(struct { // it is text
		Dockerfile, Context digest.Digest
		Target              spec.BuildName
		Args                map[string]string
		Secrets             []spec.BuildName
		Platforms           string
		Inputs              map[string]digest.Digest
	}{
		Dockerfile: s.written,
		Context:    s.files.Digest("."),
		Target:     s.image.Build.Target,
		Args:       s.args(),
		Secrets:    slices.Sorted(maps.Keys(s.image.Build.Secrets)),
		Platforms:  oci.JoinPlatforms(platforms),
		Inputs:     inputs,
	})
	return digest.FromBytes(covered)
}
