// Package registrytest runs real registries for tests, each behind a proxy that counts
// requests and injects faults.
package registrytest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/olareg/olareg"
	"github.com/olareg/olareg/config"
	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// Owner is a test, or anything else that ends what it started.
type Owner interface {
	Cleanup(func())
	TempDir() string
}

// Registry is a real one. Outfit is given the proxy's Host; the methods here go round it.
type Registry struct {
	*Proxy
	backstage string
}

// Olareg starts a registry in this process. It has the referrers API.
func Olareg(owner Owner) *Registry {
	server := olareg.New(config.Config{
		Storage: config.ConfigStorage{StoreType: config.StoreMem},
		API:     config.ConfigAPI{DeleteEnabled: new(true), Blob: config.ConfigAPIBlob{DeleteEnabled: new(true)}},
	})
	backstage := httptest.NewServer(server)
	owner.Cleanup(func() {
		backstage.Close()
		imagetest.Check(server.Close())
	})
	return &Registry{NewProxy(owner, server), backstage.Listener.Addr().String()}
}

// Docker starts docker-registry, which has no referrers API.
func Docker(owner Owner) *Registry {
	address, _ := StartDocker(owner, "127.0.0.1")
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: address})
			r.Out.Host = r.In.Host // or uploads would be sent round the proxy
		},
		Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	return &Registry{NewProxy(owner, forward), address}
}

const dockerConfig = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
validation: {disabled: true}
http: {addr: %q}
`

// StartDocker starts docker-registry on an IP address of this machine, with no proxy.
func StartDocker(owner Owner, on string) (address string, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	listener := imagetest.Must(new(net.ListenConfig).Listen(ctx, "tcp", on+":0"))
	address = listener.Addr().String()
	imagetest.Check(listener.Close())
	folder := owner.TempDir()
	settings := filepath.Join(folder, "config.yml")
	imagetest.WriteFile(settings, fmt.Appendf(nil, dockerConfig, filepath.Join(folder, "data"), address))
	cmd := exec.CommandContext(ctx, "docker-registry", "serve", settings)
	imagetest.Check(cmd.Start())
	stop = sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // it was killed
	})
	owner.Cleanup(stop)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil && conn.Close() == nil {
			return address, stop
		}
	}
	panic("docker-registry didn't start")
}

// Repository returns a client that isn't counted and meets no fault.
func (r *Registry) Repository(path string) *remote.Repository { return Plain(r.backstage, path) }

// Plain returns a client for a repository that is served over plain HTTP.
func Plain(host, path string) *remote.Repository {
	repository := imagetest.Must(remote.NewRepository(host + "/" + path))
	repository.PlainHTTP = true
	repository.SkipReferrersGC = true
	repository.Client = http.DefaultClient
	return repository
}

// Push copies a manifest and all that it names out of a layout, and tags it unless tag is "".
func (r *Registry) Push(layout imagetest.Layout, manifest v1.Descriptor, path, tag string) {
	ctx := context.Background()
	target := r.Repository(path)
	imagetest.Check(oras.CopyGraph(ctx, oci.NewStorageFromFS(os.DirFS(string(layout))), target, manifest, oras.DefaultCopyGraphOptions))
	if tag != "" {
		imagetest.Check(target.Tag(ctx, manifest, tag))
	}
}

// Resolve returns the digest of a tag or digest, or "" if the repository lacks it.
func Resolve(repository *remote.Repository, reference string) digest.Digest {
	manifest, err := repository.Resolve(context.Background(), reference)
	if errors.Is(err, errdef.ErrNotFound) {
		return ""
	}
	return imagetest.Must(manifest, err).Digest
}
