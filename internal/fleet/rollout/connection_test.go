package rollout

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/fleet"
	"github.com/outfit/outfit/internal/node/protocol"
	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// withoutTPM returns a connection to an agent that grants every request but a quote.
func withoutTPM(t *testing.T) *protocol.Client {
	near, far := net.Pipe()
	go func() {
		for reply := (protocol.Reply{Hello: &protocol.Hello{Protocol: protocol.Version}}); protocol.Write(far, reply) == nil; {
			request, _ := protocol.Read[protocol.Request](far) // the next write fails too
			if reply = (protocol.Reply{}); request.Quote != nil {
				reply.Error = "no TPM"
			}
		}
	}()
	client := imagetest.Must(protocol.Greet(t.Context(), near))
	t.Cleanup(client.Close)
	return client
}

func TestOnlyAConnectionThatIsQuotedAndLockedIsSparedAnotherQuote(t *testing.T) {
	p := project.Empty(project.Layout{Folder: t.TempDir()})
	p.Spec.Nodes = map[spec.Name]spec.Node{"web": {Attestation: "web.json"}}
	imagetest.WriteFile(filepath.Join(p.Folder, "web.json"), []byte(`{"measurements": {"4": {"expected": "`+strings.Repeat("ab", 32)+`"}}}`))
	for level, spared := range map[access]bool{unlocked: false, locked: false, trusted: true, staged: true} {
		l := newConnection(&fleet.Fleet{Project: p}, "web")
		l.client = withoutTPM(t)
		l.access = level
		err := l.lock(t.Context(), "release")
		if spared && err != nil || !spared && (err == nil || err.Error() != "no TPM") {
			t.Errorf("with access %d: got %v", level, err)
		}
		l.disconnect()
		if l.access != unlocked {
			t.Errorf("access %d outlasts the connection", level)
		}
	}
}
