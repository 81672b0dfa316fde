package external

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/gate/policy"
	"github.com/outfit/outfit/internal/oci"
	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/scannertest"
)

var built = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

type assessor interface {
	Assess(context.Context, Image) (policy.Assessment, error)
}

// rig has an image, a database for Trivy, and a folder of fake programs at the head of PATH.
type rig struct {
	t       *testing.T
	folder  string
	image   Image
	config  digest.Digest
	options Options
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, folder: t.TempDir()}
	layout := imagetest.Layout(t.TempDir())
	r.image = Image{Platform: "linux/amd64", Layout: string(layout), Manifest: layout.Image("amd64", v1.ImageConfig{}).Digest}
	r.config = imagetest.Must(oci.ParseManifest(imagetest.Must(os.ReadFile(layout.BlobPath(r.image.Manifest))))).Config.Digest
	r.options.Env = scannertest.TrivyDB(r.folder, built, slices.Values([]scannertest.Flaw{
		{ID: "CVE-2099-1", Package: "openssl"}, {ID: "CVE-2099-2", Package: "stdlib", Go: true},
	}))
	t.Setenv("PATH", r.folder+":/usr/bin:/bin")
	return r
}

// install writes a fake program, in which $rig is the rig's folder.
func (r *rig) install(name, script string) {
	path := filepath.Join(r.folder, name)
	imagetest.WriteFile(path, []byte("#!/bin/sh\nrig='"+r.folder+"'\n"+script+"\n"))
	imagetest.Check(os.Chmod(path, 0o700)) //nolint:gosec // a program
}

// write saves a file for a fake program to print, with the image's digests filled in.
func (r *rig) write(name, text string) {
	text = strings.NewReplacer("CONFIG", r.config.String(), "MANIFEST", r.image.Manifest.String()).Replace(text)
	imagetest.WriteFile(filepath.Join(r.folder, name), []byte(text))
}

func (r *rig) read(name string) string {
	return string(imagetest.Must(os.ReadFile(filepath.Join(r.folder, name))))
}

func (r *rig) assess(scanner assessor) policy.Assessment {
	r.t.Helper()
	assessment, err := scanner.Assess(r.t.Context(), r.image)
	if err != nil {
		r.t.Fatal(err)
	}
	return assessment
}

func (r *rig) fails(scanner assessor, texts ...string) {
	r.t.Helper()
	assessment, err := scanner.Assess(r.t.Context(), r.image)
	expect(r.t, assessment, policy.Assessment{})
	for _, text := range texts {
		if err == nil || errors.Is(err, ErrPending) || !strings.Contains(err.Error(), text) {
			r.t.Errorf("got %v, want a failure with %q", err, text)
		}
	}
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func forEachProgram(t *testing.T, test func(r *rig, name, report string, open func() assessor)) {
	t.Run("trivy", func(t *testing.T) {
		r := newRig(t)
		test(r, "trivy", trivySample, func() assessor { return NewTrivy(r.options) })
	})
	t.Run("grype", func(t *testing.T) {
		r := newRig(t)
		test(r, "grype", grypeSample, func() assessor { return NewGrype(r.options) })
	})
}

func TestAnythingButAWholeReportOnTheImageFails(t *testing.T) {
	forEachProgram(t, func(r *rig, name, report string, open func() assessor) {
		r.install(name, "echo last words >&2; cat $rig/report")
		for text, want := range map[string]string{
			"":                     "gave no report",
			"{}":                   "unknown schema version",
			"null":                 "unknown schema version",
			report[:len(report)/2]: "can't be read",
			report + report:        "can't be read",
			strings.NewReplacer(`"SchemaVersion": 2`, `"SchemaVersion": 3`, "v6.", "v7.").Replace(report): "unknown schema version",
			strings.ReplaceAll(report, "CONFIG", digest.FromString("other").String()):                     "its report is about",
		} {
			r.write("report", text)
			r.fails(open(), name+" couldn't scan linux/amd64", want, "| last words")
		}

		r.write("report", report)
		r.install(name, "cat $rig/report; echo last words >&2; exit 2")
		r.fails(open(), "exit status 2", "| last words")
		r.install(name, "cat $rig/report; kill -KILL $$")
		r.fails(open(), "signal: killed")
		r.t.Setenv("PATH", r.t.TempDir())
		r.fails(open(), "not on PATH; install it")
	})
}

func TestADamagedLayoutFails(t *testing.T) {
	forEachProgram(t, func(r *rig, _, _ string, open func() assessor) {
		path := imagetest.Layout(r.image.Layout).BlobPath(r.image.Manifest)
		imagetest.WriteFile(path, append(imagetest.Must(os.ReadFile(path)), ' '))
		r.fails(open(), "is damaged")
		r.image.Manifest = ""
		r.fails(open(), "invalid checksum digest")
	})
}

func TestAProgramGetsOnlyListedVariablesAndAFolderOfItsOwn(t *testing.T) {
	forEachProgram(t, func(r *rig, name, _ string, open func() assessor) {
		prefix := strings.ToUpper(name)
		r.t.Setenv(prefix+"_A_FILTER_OF_THE_FUTURE", "true")
		r.t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1")
		r.t.Setenv("SSL_CERT_FILE", "ca.pem")
		r.install(name, "env >$rig/env; printf %s \"$PWD\" >$rig/folder")
		r.fails(open(), "gave no report")

		env := strings.Split(r.read("env"), "\n")
		expect(r.t, slices.Contains(env, "HTTPS_PROXY=http://127.0.0.1:1"), true)
		expect(r.t, slices.Contains(env, "SSL_CERT_FILE="+imagetest.Must(filepath.Abs("ca.pem"))), true)
		expect(r.t, strings.Contains(r.read("env"), "FUTURE"), false)
		if _, err := os.Stat(r.read("folder")); !errors.Is(err, os.ErrNotExist) {
			r.t.Errorf("it ran in %s, which is still there", r.read("folder"))
		}
	})
}

func TestCancellingKillsTheProgramsChildrenToo(t *testing.T) {
	forEachProgram(t, func(r *rig, name, _ string, open func() assessor) {
		pipe := filepath.Join(r.folder, "pipe")
		imagetest.Check(syscall.Mkfifo(pipe, 0o600))
		r.install(name, "(sleep 30; echo survived) >$rig/pipe & wait")
		scanner, late := open(), errors.New("the deadline passed")
		ctx, cancel := context.WithCancelCause(r.t.Context())
		var scans sync.WaitGroup
		for range 2 { // one runs, and one waits for its turn
			scans.Go(func() {
				if _, err := scanner.Assess(ctx, r.image); !errors.Is(err, late) {
					r.t.Errorf("got %v", err)
				}
			})
		}
		child := imagetest.Must(os.Open(pipe)) // returns once the child has started
		defer child.Close()
		cancel(late)
		scans.Wait()
		expect(r.t, string(imagetest.Must(io.ReadAll(child))), "")
	})
}

func TestScansTakeTurns(t *testing.T) {
	r := newRig(t)
	r.write("report", trivySample)
	r.install("trivy", "mkdir $rig/lock && cat $rig/report && rmdir $rig/lock")
	trivy := NewTrivy(r.options)
	var scans sync.WaitGroup
	for range 16 {
		scans.Go(func() {
			if _, err := trivy.Assess(t.Context(), r.image); err != nil {
				t.Error(err)
			}
		})
	}
	scans.Wait()
}
