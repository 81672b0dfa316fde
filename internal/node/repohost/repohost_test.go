package repohost

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/secret/seal"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func newKey() (*ecdsa.PrivateKey, string) {
	key, _, err := seal.NewSigningKey()
	imagetest.Check(err)
	return key, base64.StdEncoding.EncodeToString(imagetest.Must(x509.MarshalPKIXPublicKey(key.Public())))
}

func listen(t *testing.T) net.Listener {
	listener := imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestANodeWritesOnlyItsOwnRepositoryAndAStrangerGetsNowhere(t *testing.T) {
	serverKey, serverText := newKey()
	keyA, textA := newKey()
	keyB, textB := newKey()
	stranger, _ := newKey()
	var full atomic.Bool
	server := &Server{
		Folder:  t.TempDir(),
		Key:     serverKey,
		Clients: func() (string, error) { return fmt.Sprintf("a %s\nb %s\n", textA, textB), nil },
		HasRoom: func() bool { return !full.Load() },
	}
	listener := listen(t)
	go func() { _ = server.Serve(t.Context(), listener) }() // each request shows whether it serves
	client := func(key *ecdsa.PrivateKey) Client {
		return Client{Address: listener.Addr().String(), ServerKey: serverText, Key: key}
	}
	expect := func(key *ecdsa.PrivateKey, method, path string, want int) {
		t.Helper()
		near := listen(t)
		go client(key).Forward(t.Context(), near)
		request := imagetest.Must(http.NewRequestWithContext(t.Context(), method, "http://"+near.Addr().String()+path, strings.NewReader("x")))
		response, err := http.DefaultClient.Do(request)
		imagetest.Check(err)
		defer response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s %s: got %s, want %d", method, path, response.Status, want)
		}
	}
	blob := "/data/" + digest.FromString("x").Encoded()
	expect(keyA, http.MethodPost, "/a/?create=true", http.StatusOK)
	expect(keyA, http.MethodPost, "/a"+blob, http.StatusOK)
	expect(keyB, http.MethodGet, "/a"+blob, http.StatusOK)
	expect(keyB, http.MethodDelete, "/a"+blob, http.StatusForbidden)
	expect(keyB, http.MethodDelete, "/b/../a"+blob, http.StatusNotFound)
	expect(keyB, http.MethodGet, "/../config", http.StatusForbidden)
	full.Store(true)
	expect(keyA, http.MethodPost, "/a"+blob, http.StatusInsufficientStorage)
	expect(keyA, http.MethodDelete, "/a"+blob, http.StatusOK)

	if err := client(stranger).Check(t.Context()); err == nil {
		t.Error("a stranger got in")
	}
	misled := client(keyA)
	misled.ServerKey = textB
	if err := misled.Check(t.Context()); !strings.Contains(fmt.Sprint(err), "another key") {
		t.Errorf("with another server: %v", err)
	}
}
