package script

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/rogpeppe/go-internal/testscript"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// image FOLDER:TAG ENTRY... writes an image into a layout, and sets $DIGEST and $LAYER (its
// last). Entries are those of imagetest.Tar, and also: debian:NAME=VERSION[,...] for a
// package list, cmd:PROGRAM for what it starts, + to start another layer, and @ARCHITECTURE
// to start another platform. In a file's content, <ELF> makes it a program.
func image(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) >= 2, "image FOLDER:TAG ENTRY...")
	folder, tag, _ := strings.Cut(args[0], ":")
	layout, architecture := imagetest.Layout(ts.MkAbs(folder)), runtime.GOARCH
	var config v1.ImageConfig
	var entries []string
	var layers []imagetest.Layer
	var platforms []v1.Descriptor
	for _, arg := range append(args[1:], "@") {
		if packages, ok := strings.CutPrefix(arg, "debian:"); ok {
			entries = append(entries, imagetest.Debian(strings.Split(strings.ReplaceAll(packages, "=", " "), ",")...)...)
			continue
		} else if program, ok := strings.CutPrefix(arg, "cmd:"); ok {
			config.Cmd = []string{program}
			continue
		} else if arg != "+" && arg[0] != '@' {
			entries = append(entries, strings.NewReplacer(`\n`, "\n", "<ELF>", "\x7fELF").Replace(arg))
			continue
		}
		if len(entries) > 0 {
			layers, entries = append(layers, imagetest.Gzip(imagetest.Tar(entries...))), nil
			ts.Setenv("LAYER", digest.FromBytes(layers[len(layers)-1].Content).Encoded())
		}
		if arg[0] == '@' && len(layers) > 0 {
			platforms, layers = append(platforms, layout.Image(architecture, config, layers...)), nil
		}
		if arg[0] == '@' {
			architecture = arg[1:]
		}
	}
	root := platforms[0]
	if len(platforms) > 1 {
		root = layout.Index(platforms...)
	}
	layout.Tag(tag, root)
	ts.Setenv("DIGEST", root.Digest.String())
}

// advisory ID PACKAGE FIXED SEVERITY writes a record for Debian 12 into ./advisories.
func advisory(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 4, "advisory ID PACKAGE FIXED SEVERITY")
	imagetest.WriteFile(ts.MkAbs("advisories/"+args[0]+".json"), imagetest.Advisory(args[0], "Debian:12", args[1], args[2], args[3]))
}

// damage FILE flips a bit near a file's end.
func damage(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, neg, len(args) == 1, "damage FILE")
	content := []byte(ts.ReadFile(args[0]))
	content[len(content)-2] ^= 1
	write(ts, args[0], string(content))
}

type registryKey struct{}

// registry is a real one, in this process.
type registry struct {
	*registrytest.Registry
	// public is what Outfit talks to.
	public *httptest.Server
}

// scriptOwner ends a registry with its script.
type scriptOwner struct{ *testscript.TestScript }

func (o scriptOwner) Cleanup(cleanup func()) { o.Defer(cleanup) }
func (o scriptOwner) TempDir() string        { return o.Getenv("TMPDIR") }

// registry start [secure]: start one at $REGISTRY; a secure one has ./ca.pem and wants user:secret.
// registry push FOLDER:TAG REPOSITORY
// registry served requests|blobs COUNT: check how many there were since this was last asked.
// registry stop
func registryCommand(ts *testscript.TestScript, neg bool, args []string) {
	r, _ := ts.Value(registryKey{}).(*registry)
	usage(ts, neg, len(args) >= 1, "registry start|push|served|stop")
	switch args[0] {
	case "start":
		r.start(ts, len(args) > 1)
	case "push":
		folder, tag, _ := strings.Cut(args[1], ":")
		source := imagetest.Must(oci.NewFromFS(context.Background(), os.DirFS(ts.MkAbs(folder))))
		imagetest.Must(oras.Copy(context.Background(), source, tag, r.Repository(args[2]), tag, oras.DefaultCopyOptions))
	case "served":
		served := r.Take()
		counts := map[string]int{"requests": len(served), "blobs": len(served.Matching("/blobs/"))}
		if strconv.Itoa(counts[args[1]]) != args[2] {
			ts.Fatalf("served %v, want %s %s", counts, args[2], args[1])
		}
	case "stop":
		r.public.Close()
	default:
		ts.Fatalf("unknown: registry %s", args[0])
	}
}

func (r *registry) start(ts *testscript.TestScript, secure bool) {
	r.Registry = registrytest.Olareg(scriptOwner{ts})
	r.public = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); secure && user+":"+password != "user:secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.ServeHTTP(w, request)
	}))
	r.public.Config.ErrorLog = log.New(io.Discard, "", 0) // refused handshakes are expected
	if secure {
		r.public.StartTLS()
		write(ts, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.public.Certificate().Raw})))
	} else {
		r.public.Start()
	}
	ts.Setenv("REGISTRY", r.public.Listener.Addr().String())
	ts.Defer(r.public.Close)
}
