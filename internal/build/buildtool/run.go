package buildtool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/oci/blob"
	"github.com/outfit/outfit/internal/oci/saved"
)

// stopTime is how long an interrupted builder has to clean up.
const stopTime = 5 * time.Second

func (t *Tool) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, string(t.Name), args...)
	command.Env = append(os.Environ(), t.env...)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = stopTime
	return command
}

// ask runs a command, and returns what it prints.
func (t *Tool) ask(ctx context.Context, args ...string) (string, error) {
	var complaints tail.Buffer
	command := t.command(ctx, args...)
	command.Stderr = &complaints
	answer, err := command.Output()
	if err != nil {
		return "", complaints.Explain(fmt.Errorf("`%s %s` failed: %w", t.Name, args[0], err))
	}
	return strings.TrimSpace(string(answer)), nil
}

// RunsFrontends reports whether it heeds `# syntax`.
func (t *Tool) RunsFrontends() bool { return t.Name == Docker }

// MissesMounts reports whether its cache may reuse a RUN although the files that it binds have changed.
func (t *Tool) MissesMounts() bool { return t.Name != Docker }

// Has reports whether its storage has an image under a tag.
func (t *Tool) Has(ctx context.Context, tag string) bool {
	args := []string{"image", "inspect", "--format", "{{.Id}}", tag}
	if t.Name == Buildah {
		args = []string{"inspect", "--type", "image", "--format", "{{.FromImageID}}", tag}
	}
	_, err := t.ask(ctx, args...) // if it failed for another reason, loading says why
	return err == nil
}

// Load puts an image into its storage under a tag, by way of a file in scratch.
func (t *Tool) Load(ctx context.Context, tag string, image oci.Runnable, blobs blob.Folder, scratch string) error {
	archive, err := os.Create(filepath.Join(scratch, "load.tar"))
	if err != nil {
		return err
	}
	err = errors.Join(saved.Write(archive, tag, image, blobs, saved.Held{}), archive.Close())
	if err == nil && t.Name == Buildah {
		_, err = t.ask(ctx, "pull", "--quiet", "docker-archive:"+archive.Name())
	} else if err == nil {
		_, err = t.ask(ctx, "load", "--quiet", "--input", archive.Name())
	}
	return errors.Join(err, os.Remove(archive.Name()))
}

// Secret is one that the builder reads for itself, from a variable or a file, so that no command line shows it.
type Secret struct{ ID, Env, File string }

func (s Secret) flag() string {
	if s.Env != "" {
		return "id=" + s.ID + ",env=" + s.Env
	}
	return "id=" + s.ID + ",src=" + s.File
}

// Job is one platform to build.
type Job struct {
	// Dockerfile names only images that the builder has.
	Dockerfile []byte
	// Context is a folder, all of which counts.
	Context  string
	Platform oci.Platform
	Target   string
	Args     map[string]string
	Secrets  []Secret
	Tag      string
}

// Build builds an image into its storage, and writes all that it says to output. It puts two files in scratch.
func (t *Tool) Build(ctx context.Context, job Job, scratch string, output io.Writer) error {
	dockerfile := filepath.Join(scratch, "Dockerfile")
	ignoreFile := dockerfile + ".dockerignore"
	err := errors.Join(
		os.WriteFile(dockerfile, job.Dockerfile, 0o600),
		os.WriteFile(ignoreFile, []byte("# The context holds nothing that is ignored.\n.outfit\n"), 0o600),
	)
	if err != nil {
		return err
	}
	args := []string{"build", "--file", dockerfile, "--tag", job.Tag, "--platform", job.Platform.String()}
	if t.Name == Docker {
		args = append(args, "--progress=plain")
	} else {
		// OCI's format would lose HEALTHCHECK and SHELL.
		args = append(args, "--format=docker", "--layers", "--force-rm", "--pull=never", "--ignorefile", ignoreFile)
	}
	if job.Target != "" {
		args = append(args, "--target", job.Target)
	}
	for _, name := range slices.Sorted(maps.Keys(job.Args)) {
		args = append(args, "--build-arg", name+"="+job.Args[name])
	}
	for _, secret := range job.Secrets {
		args = append(args, "--secret", secret.flag())
	}
	command := t.command(ctx, append(args, job.Context)...)
	command.Stdout = output
	command.Stderr = output
	if err := command.Run(); err != nil {
		return fmt.Errorf("`%s build` failed: %w", t.Name, err)
	}
	return nil
}
