// Package buildtool runs the builder that the user has: Docker's BuildKit, Podman or Buildah.
//
// Docker builds in its engine, with buildx's `docker` driver, which every installation has. That driver makes one
// platform at a time and exports nothing, so all three are used alike: images are loaded into the builder's own
// storage, a platform is built under a tag, and the result is read back.
package buildtool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/oci"
)

// Variable names the builder to use, where there are several.
const Variable = "OUTFIT_BUILDER"

// Name is a builder's program.
type Name string

// The builders.
const (
	Docker  Name = "docker"
	Podman  Name = "podman"
	Buildah Name = "buildah"
)

// firstWithoutBuildKit is the version of Docker's client from which BuildKit needs the buildx plugin.
const firstWithoutBuildKit = 23

// Tool is a builder that answers.
type Tool struct {
	Name Name
	// Native is the platform that it runs on.
	Native oci.Platform

	// isRemote means that Podman runs on another machine, or in a virtual one.
	isRemote bool
	env      []string
}

// Find returns the builder that the environment names, or else the first that works.
func Find(ctx context.Context) (*Tool, error) {
	names := []Name{Docker, Podman, Buildah}
	if wanted := Name(os.Getenv(Variable)); slices.Contains(names, wanted) {
		names = []Name{wanted}
	} else if wanted != "" {
		return nil, fault.Invalid.Errorf("%s is %q, and must be docker, podman or buildah", Variable, wanted)
	}
	errs := []error{errors.New("there is no builder to run")}
	for _, name := range names {
		t := &Tool{Name: name, Native: oci.Linux(runtime.GOARCH)}
		err := t.probe(ctx)
		if err == nil || ctx.Err() != nil {
			return t, ctx.Err()
		}
		if errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("%s isn't installed", name)
		}
		errs = append(errs, err)
	}
	return nil, fault.WithHint(errors.Join(errs...), "install Docker with its buildx plugin, Podman or Buildah")
}

// versions is what `docker version` and `podman version` say.
type versions struct {
	Client struct{ Version string }
	// Server is nil for a Podman on this machine. Docker has Arch, and Podman OsArch.
	Server *struct{ Arch, OsArch string }
}

func (t *Tool) probe(ctx context.Context) error {
	if t.Name == Buildah {
		_, err := exec.LookPath(string(Buildah))
		return err
	}
	answer, err := t.ask(ctx, "version", "--format", "{{json .}}")
	if err != nil {
		return err
	}
	var v versions
	if err := json.Unmarshal([]byte(answer), &v); err != nil {
		return fmt.Errorf("`%s version` can't be read: %w", t.Name, err)
	}
	switch {
	case t.Name == Docker && (v.Server == nil || v.Server.Arch == ""):
		return errors.New("docker is another program under that name")
	case t.Name == Docker:
		t.Native = oci.Linux(v.Server.Arch)
		return t.chooseBuildKit(ctx, v.Client.Version)
	case v.Server != nil:
		t.isRemote = true
		return t.Native.UnmarshalText([]byte(v.Server.OsArch))
	default:
		return nil
	}
}

// chooseBuildKit picks the engine's own, whichever buildx has selected, since only that one sees the engine's images.
func (t *Tool) chooseBuildKit(ctx context.Context, clientVersion string) error {
	t.env = []string{"DOCKER_BUILDKIT=1", "BUILDX_NO_DEFAULT_ATTESTATIONS=1", "DOCKER_CLI_HINTS=false"}
	major, _, _ := strings.Cut(clientVersion, ".")
	if number, err := strconv.Atoi(major); err == nil && number < firstWithoutBuildKit {
		return nil
	}
	if _, err := t.ask(ctx, "buildx", "version"); err != nil {
		return errors.New("docker lacks its buildx plugin")
	}
	builder, err := t.ask(ctx, "context", "show")
	t.env = append(t.env, "BUILDX_BUILDER="+builder)
	return err
}
