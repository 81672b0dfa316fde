package external

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/base/tail"
	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
)

// What a program finds in its working folder, which holds nothing else.
const (
	// layoutLink keeps the layout's own path, in which a colon would start a tag, off the command line.
	layoutLink    = "image"
	emptySettings = "empty.yaml"
	emptyFile     = "empty"
)

// Programs get only the variables that are listed: most of their own can hide a finding.
const (
	commonVariables = "PATH HOME HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_DIR"
	commonPaths     = "XDG_CACHE_HOME SSL_CERT_FILE"
)

// program is a scanner on PATH.
type program struct {
	name string
	env  []string
	// turn lets one scan run at a time, as each may lock or replace the database.
	turn chan struct{}
}

// newProgram passes on the named variables. Those in paths are made absolute, as the
// program runs in another folder.
func newProgram(name string, options Options, variables, paths string) program {
	p := program{name: name, turn: make(chan struct{}, 1)}
	for _, entry := range slices.Concat(os.Environ(), options.Env) {
		switch key, value, _ := strings.Cut(entry, "="); {
		case slices.Contains(strings.Fields(commonVariables+" "+variables), key):
			p.env = append(p.env, entry)
		case slices.Contains(strings.Fields(commonPaths+" "+paths), key):
			if absolute, err := filepath.Abs(value); err == nil && value != "" && value[0] != '~' {
				value = absolute
			}
			p.env = append(p.env, key+"="+value)
		}
	}
	return p
}

func (p program) getenv(key string) string {
	for _, entry := range slices.Backward(p.env) {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return value
		}
	}
	return ""
}

// job is the scan of one image.
type job struct {
	program
	folder string
	// manifest and config are the digests by which a report must name the image.
	manifest, config digest.Digest
	// stderr is that of the latest run.
	stderr *tail.Buffer
}

// assess waits for its turn, and calls scan with a folder that is removed afterwards.
func (p program) assess(ctx context.Context, img Image, scan func(context.Context, *job) (tally, error)) (policy.Assessment, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return policy.Assessment{}, fmt.Errorf("%s was still busy with other images: %w", p.name, context.Cause(ctx))
	}
	folder, err := os.MkdirTemp("", "outfit-"+p.name+"-")
	if err != nil {
		return policy.Assessment{}, fmt.Errorf("%s needs a temporary folder: %w; check TMPDIR", p.name, err)
	}
	defer func() { _ = os.RemoveAll(folder) }() // what is left over changes no verdict

	j := &job{program: p, folder: folder, manifest: img.Manifest, stderr: new(tail.Buffer)}
	var found tally
	if err = j.prepare(img.Layout); err == nil {
		found, err = scan(ctx, j)
	}
	if err != nil {
		return policy.Assessment{}, j.stderr.Explain(fmt.Errorf("%s couldn't scan %s: %w", p.name, img.Platform, err))
	}
	return found.assessment(img.Platform), nil
}

func (j *job) prepare(layout string) error {
	layout, err := filepath.Abs(layout)
	if err = errors.Join(err, j.manifest.Validate()); err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(layout, "blobs", j.manifest.Algorithm().String(), j.manifest.Encoded()))
	if err != nil {
		return err
	}
	manifest, err := oci.ParseManifest(data)
	if err != nil || manifest.IsIndex() || j.manifest.Algorithm().FromBytes(data) != j.manifest {
		return fmt.Errorf("%s in %s is damaged, or is not one platform's manifest", j.manifest, layout)
	}
	j.config = manifest.Config.Digest
	return errors.Join(
		os.Symlink(layout, filepath.Join(j.folder, layoutLink)),
		os.WriteFile(filepath.Join(j.folder, emptySettings), []byte("{}\n"), 0o600),
		os.WriteFile(filepath.Join(j.folder, emptyFile), nil, 0o600),
	)
}

// run returns what the program prints. When ctx ends, its whole process group is killed.
func (j *job) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	var stdout bytes.Buffer
	j.stderr = new(tail.Buffer)
	cmd := exec.CommandContext(ctx, j.name, args...)
	// With TMPDIR here, the layers that a killed scan had unpacked are removed too.
	cmd.Dir = j.folder
	cmd.Env = slices.Concat(j.env, env, []string{"TMPDIR=" + j.folder, "NO_COLOR=1"})
	cmd.Stdout = &stdout
	cmd.Stderr = j.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	switch err := cmd.Run(); {
	case err == nil:
		return stdout.Bytes(), nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("it was stopped: %w", context.Cause(ctx))
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("it is not on PATH; install it, or change gate.scanner")
	default:
		return nil, fmt.Errorf("%w; check that it runs by itself and has its database", err)
	}
}
