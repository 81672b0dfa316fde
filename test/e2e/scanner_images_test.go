//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/scan"
	"github.com/outfit/outfit/internal/testutil/clitest"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// realFiles makes a layer of files and folders of this machine, each under /opt. It follows links.
func realFiles(t *testing.T, paths ...string) imagetest.Layer {
	t.Helper()
	args := []string{"--create", "--dereference", "--hard-dereference", "--mode=a+x", "--transform=s,^,opt/,"}
	for _, path := range paths {
		args = append(args, "-C", filepath.Dir(path), filepath.Base(path))
	}
	return tarLayer(t, args...)
}

func tarLayer(t *testing.T, args ...string) imagetest.Layer {
	t.Helper()
	file := filepath.Join(t.TempDir(), "layer.tar")
	clitest.Execute(t, "tar", append([]string{"--file", file}, args...)...).Exits(0)
	return imagetest.Plain(imagetest.Must(os.ReadFile(file)))
}

func postgresLayer() imagetest.Layer {
	root := imagetest.Must(os.ReadFile(postgresRoot))
	return imagetest.Layer{
		MediaType: v1.MediaTypeImageLayerGzip, Content: root,
		DiffID: imagetest.Must(digest.FromReader(imagetest.Must(gzip.NewReader(bytes.NewReader(root))))),
	}
}

func installedAt(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatal(err)
	}
	return imagetest.Must(filepath.EvalSymlinks(path))
}

// scalibrSample is a file from the test data of osv-scalibr, which holds real RPM databases and
// Rust programs, and which Go has fetched already.
func scalibrSample(t *testing.T, name string) string {
	t.Helper()
	module := clitest.Execute(t, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/google/osv-scalibr").Exits(0).Stdout
	return filepath.Join(strings.TrimSpace(module), "extractor/filesystem", name)
}

// languageLayers are npm with its modules, Maven's jars, and what Python puts in a new environment.
func languageLayers(t *testing.T) []imagetest.Layer {
	t.Helper()
	environment := filepath.Join(t.TempDir(), "venv")
	clitest.Execute(t, "python3", "-m", "venv", environment).Exits(0)
	home := func(program string) string { return filepath.Dir(filepath.Dir(installedAt(t, program))) }
	// osv-scanner reads only the lock file that npm leaves in node_modules, so this installs a copy.
	app := t.TempDir()
	imagetest.WriteFile(filepath.Join(app, "package.json"), []byte("{}"))
	clitest.Execute(t, "npm", "install", "--prefix", app, "--cache", t.TempDir(), "--offline", "--install-links", "--ignore-scripts", "--no-audit", home("npm")).Exits(0)
	return []imagetest.Layer{realFiles(t, filepath.Join(environment, "lib"), filepath.Join(app, "node_modules")), realFiles(t, filepath.Join(home("mvn"), "lib"))}
}

// programsLayer has real Go and Rust programs. conda-forge's have an empty segment that misleads
// Go's own reader, so one of them is there twice: as it is, and with that segment out of the way.
func programsLayer(t *testing.T) imagetest.Layer {
	t.Helper()
	const tableOffset, entryBytes, addressAt = 64, 56, 16
	mended, program := filepath.Join(t.TempDir(), "mended"), imagetest.Must(os.ReadFile(installedAt(t, "grype")))
	for i, segment := range imagetest.Must(elf.NewFile(bytes.NewReader(program))).Progs {
		if segment.Vaddr == 0 && segment.Filesz == 0 {
			binary.LittleEndian.PutUint64(program[tableOffset+i*entryBytes+addressAt:], 1<<40)
		}
	}
	imagetest.WriteFile(mended, program)
	return realFiles(t, mended, installedAt(t, "grype"), installedAt(t, "osv-scanner"), installedAt(t, "trivy"), installedAt(t, "regsync"),
		scalibrSample(t, "language/rust/cargoauditable/testdata/uses_serde_json/uses_serde_json"))
}

func takeInventory(t *testing.T, layers ...imagetest.Layer) scan.Inventory {
	t.Helper()
	var indexes []*scan.Index
	for _, layer := range layers {
		scratch := func() (*os.File, error) { return os.CreateTemp(t.TempDir(), "") }
		indexes = append(indexes, imagetest.Must(scan.IndexLayer(t.Context(), bytes.NewReader(layer.Content), scratch)))
	}
	return imagetest.Must(scan.NewInventory(indexes))
}

// scannedImage writes the layout ./image:1 of a project that mirrors it, and returns the image as
// a saved archive too.
func (p *project) scannedImage(layers []imagetest.Layer) (archive string) {
	layout := imagetest.Layout(filepath.Join(p.folder, "image"))
	layout.Tag("1", layout.Image(runtime.GOARCH, v1.ImageConfig{}, layers...))
	p.write("outfit.yaml", "outfit: 1\nname: lab\ngate: {advisories: [advisories], max_advisory_age: off}\nimages: {image: 'oci:image:1'}\n")
	archive = filepath.Join(p.t.TempDir(), "image.tar")
	clitest.Execute(p.t, "skopeo", "copy", "oci:"+string(layout)+":1", "docker-archive:"+archive).Exits(0)
	return archive
}

func TestScannerListsWhatRPMLists(t *testing.T) {
	t.Parallel()
	for file, backend := range map[string]string{"rpmdb.sqlite": "sqlite", "Packages": "bdb_ro"} {
		database, folder := imagetest.Must(os.ReadFile(scalibrSample(t, "os/rpm/testdata/"+file))), t.TempDir()
		imagetest.WriteFile(filepath.Join(folder, file), database)
		listed := clitest.Execute(t, "rpm", "--define", "_db_backend "+backend, "--dbpath", folder, "-qa", "--qf", "%{NAME} %{EVR} %{ARCH}\n").Exits(0).Stdout
		want := map[string]bool{}
		for line := range strings.Lines(strings.ReplaceAll(listed, " 0:", " ")) {
			if !strings.HasPrefix(line, "gpg-pubkey ") {
				want[strings.TrimSpace(line)] = true
			}
		}
		got := takeInventory(t, rockyWith(file, database))
		for _, pkg := range got.Installed {
			if !want[pkg.Name+" "+pkg.Version+" "+pkg.Architecture] {
				t.Errorf("%s: rpm doesn't list %+v", file, pkg)
			}
		}
		if len(got.Installed) != len(want) || len(want) < 100 || len(got.Gaps) > 0 {
			t.Errorf("%s: got %d of %d packages, and the gaps %q", file, len(got.Installed), len(want), got.Gaps)
		}
	}
}

// Debian's rpm can't read ndb, but every package in one has a checksum.
func TestScannerReadsARealNDB(t *testing.T) {
	t.Parallel()
	database := imagetest.Must(os.ReadFile(scalibrSample(t, "os/rpm/testdata/Packages.db")))
	if got := takeInventory(t, rockyWith("Packages.db", database)); len(got.Installed) < 130 || len(got.Gaps) > 0 {
		t.Errorf("got %d packages, and the gaps %q", len(got.Installed), got.Gaps)
	}
}

func rockyWith(file string, database []byte) imagetest.Layer {
	return imagetest.Plain(imagetest.Tar("etc/os-release=ID=rocky\nVERSION_ID=9.4\n", "var/lib/rpm/"+file+"="+string(database)))
}

func TestScannerReadsAProgramOfAnotherWidthAndByteOrder(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "program")
	clitest.Execute(t, "env", "GOARCH=mips", "CGO_ENABLED=0", "GOWORK=off", "go", "-C", "../../examples/demo/app", "build", "-buildvcs=false", "-o", program, ".").Exits(0)
	if got := takeInventory(t, realFiles(t, program)); len(got.Installed) != 2 || got.Installed[1].Name != "example.com/greeting" {
		t.Errorf("got %+v", got)
	}
}

type repeated struct {
	unit  []byte
	given int
}

func (r *repeated) Read(p []byte) (int, error) {
	n := copy(p, r.unit[r.given%len(r.unit):])
	r.given += n
	return n, nil
}

// The unit tests lower the limits. This meets the real one.
func TestScannerStopsALayerOfEndlessEntries(t *testing.T) {
	t.Parallel()
	const headerBytes = 512
	layer := &repeated{unit: bytes.Repeat(imagetest.Tar("a=")[:headerBytes], 512)}
	_, err := scan.IndexLayer(t.Context(), layer, nil)
	if read := layer.given / headerBytes; err == nil || !strings.Contains(err.Error(), "limit of 5,000,000 entries") || read < 5_000_000 || read > 5_010_000 {
		t.Errorf("got %v after %d entries", err, read)
	}
}
