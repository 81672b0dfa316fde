package gate

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"

	"github.com/outfit/outfit/internal/testutil/imagetest"
	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// serve starts `outfit serve` and returns its address. It must end well when told to.
func (w *world) serve(listen string) string {
	cmd := w.command("serve", "--json", "--listen", listen)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	stdout := imagetest.Must(cmd.StdoutPipe())
	imagetest.Check(cmd.Start())
	w.t.Cleanup(func() {
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 0 {
			w.t.Errorf("serve ended with %s", cmd.ProcessState)
		}
	})
	var report struct{ Address string }
	imagetest.Check(json.NewDecoder(stdout).Decode(&report))
	return report.Address
}

// ask returns an answer's status and body, or status 0 if it broke off.
func (w *world) ask(method, url string, header ...string) (int, string) {
	request := imagetest.Must(http.NewRequestWithContext(w.t.Context(), method, "http://"+url, nil))
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, ""
	}
	return response.StatusCode, string(body)
}

func TestServeShowsTheMirrorAndNeverACandidate(t *testing.T) {
	w := newWorld(t, embedded)
	base, flawed := debian("a 1"), debian("flawed 1")
	app := w.publish("app", w.layout.Index(w.image(base)))
	sbom := w.attach("app", w.referrer(app, "sbom"))
	w.outfit("mirror").Exits(0)
	address := w.serve(":0")
	if !strings.HasPrefix(address, "127.0.0.1:") {
		t.Fatalf("it listens on %s", address)
	}
	for _, name := range []string{"mirror/app", "app"} {
		pulled := memory.New()
		imagetest.Must(oras.ExtendedCopy(t.Context(), registrytest.Plain(address, name), "1", pulled, "1", oras.DefaultExtendedCopyOptions))
		if !imagetest.Must(pulled.Exists(t.Context(), sbom)) {
			t.Errorf("%s came without its referrer", name)
		}
	}

	t.Log("a rejected version of the same image shares its folder, and a foreign layer names its blob")
	rejected := w.publish("app", w.image(base, flawed))
	pointer := v1.Descriptor{MediaType: flawed.MediaType, Digest: idOf(flawed), Size: int64(len(flawed.Content)), URLs: []string{"https://layers.invalid/"}}
	w.local("pointer", w.layout.Manifest(w.config(v1.MediaTypeImageConfig, "amd64"), pointer))
	w.gate = append(w.gate, "waivers: [{image: pointer, id: unassessed, until: 2999-01-01, reason: known}]")
	w.outfit("lock", "--update").Exits(0)
	w.outfit("mirror", "--json").Verdicts("rejected", "accepted")
	for _, name := range []string{"app", "mirror/app", "candidates/app", "mirror/candidates/app", "mirror/../candidates/app", "pointer"} {
		for _, path := range []string{"manifests/" + keep(rejected), "manifests/" + rejected.Digest.String(), "blobs/" + rejected.Digest.String(), "blobs/" + idOf(flawed).String()} {
			if status, _ := w.ask(http.MethodGet, address+"/v2/"+name+"/"+path); status != http.StatusNotFound {
				t.Errorf("%s/%s: status %d", name, path, status)
			}
		}
	}
	for path, want := range map[string]string{
		"_catalog":                 `{"repositories":["mirror/app","mirror/pointer"]}`,
		"app/tags/list?n=1":        `{"name":"app","tags":["1"]}`,
		"app/tags/list?n=1&last=1": fmt.Sprintf(`{"name":"app","tags":[%q]}`, keep(app)),
		"app/referrers/" + app.Digest.String() + "?artifactType=other": `{"schemaVersion":2,"mediaType":"` + v1.MediaTypeImageIndex + `","manifests":[]}`,
	} {
		if _, got := w.ask(http.MethodGet, address+"/v2/"+path); got != want+"\n" {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if status, _ := w.ask(http.MethodDelete, address+"/v2/app/manifests/1"); status != http.StatusMethodNotAllowed {
		t.Errorf("a deletion has status %d", status)
	}

	t.Log("a download can resume, and a damaged blob is never sent whole")
	url := address + "/v2/app/blobs/" + idOf(base).String()
	if status, rest := w.ask(http.MethodGet, url, "Range", "bytes=10-"); status != http.StatusPartialContent || rest != string(base.Content[10:]) {
		t.Errorf("a range has status %d", status)
	}
	imagetest.Check(os.WriteFile(w.storeLayout().BlobPath(idOf(base)), make([]byte, len(base.Content)), 0o600))
	if status, _ := w.ask(http.MethodGet, url); status == http.StatusOK {
		t.Error("a damaged blob was sent")
	}
	w.outfit("serve", "--listen", address).Exits(1).Says("address already in use", "--listen")
	w.outfit("serve", "--listen", "a:b:c").Exits(2)
	w.outfit("serve", "--help").Says(`(default "127.0.0.1:5000")`)
	w.gate = append(w.gate, "registry: registry.invalid/shop")
	w.outfit("serve").Exits(2).Says("pull them from registry.invalid/shop/mirror")
}

func TestServeWithholdsWhatIsNowRejected(t *testing.T) {
	w := newWorld(t, embedded)
	shared := debian("a 1")
	flawed := debian("aging 1")
	old := w.publish("app", w.layout.Index(w.image(shared, flawed)))
	w.outfit("mirror").Exits(0)
	w.publish("app", w.image(shared))
	w.outfit("lock", "--update").Exits(0)
	w.outfit("mirror").Exits(0)
	answers := func(manifest, blob int) {
		t.Helper()
		address := w.serve(":0")
		for path, want := range map[string]int{
			"manifests/1":                      http.StatusOK,
			"blobs/" + idOf(shared).String():   http.StatusOK,
			"manifests/" + keep(old):           manifest,
			"manifests/" + old.Digest.String(): manifest,
			"blobs/" + idOf(flawed).String():   blob,
		} {
			status, body := w.ask(http.MethodGet, address+"/v2/app/"+path)
			if status != want || want == http.StatusForbidden && !strings.Contains(body, "SAMPLE-2") {
				t.Errorf("%s: status %d, want %d", path, status, want)
			}
		}
	}
	w.advise("SAMPLE-2", "aging")
	answers(http.StatusForbidden, http.StatusNotFound)
	w.gate = append(w.gate, "waivers: [{image: app, id: SAMPLE-2, until: 2999-01-01, reason: unused}]")
	answers(http.StatusOK, http.StatusOK)
}
