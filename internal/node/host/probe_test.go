package host

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestATCPCheckIsNotFooledByAProxyWithNothingBehindIt(t *testing.T) {
	for greeting, want := range map[string]bool{"": false, "hello": true} {
		listener := imagetest.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		go func() {
			conn := imagetest.Must(listener.Accept())
			imagetest.Must(conn.Write([]byte(greeting)))
			imagetest.Check(errors.Join(conn.Close(), listener.Close()))
		}()
		if err := ProbeTCP(t.Context(), listener.Addr().String()); (err == nil) != want {
			t.Errorf("greeting %q: got %v", greeting, err)
		}
	}
}

func TestAnHTTPCheckPassesBelow400AndFollowsNoRedirect(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "/500")
		w.WriteHeader(imagetest.Must(strconv.Atoi(r.URL.Path[1:])))
	}))
	defer server.Close()
	for status, want := range map[string]bool{"204": true, "302": true, "404": false, "503": false} {
		if err := ProbeHTTP(t.Context(), server.URL+"/"+status, netip.AddrPort{}); (err == nil) != want {
			t.Errorf("%s: got %v", status, err)
		}
	}
}
