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
	p := &project.Project{Layout: project.Layout{Folder: t.TempDir()}, Spec: &spec.Project{Nodes: map[spec.Name]spec.Node{"web": {Attestation: "web.json"}}}}
	imagetest.WriteFile(filepath.Join(p.Folder, "web.json"), []byte(`{"measurements": {"4": {"expected": "`+strings.Repeat("ab", 32)+`"}}}`))
	r := &Rollout{fleet: &fleet.Fleet{Project: p}}
	for name, c := range map[string]struct{ quoted, locked, spared bool }{
		"new":                    {},
		"inspected":              {quoted: true},
		"locked by a confirm":    {locked: true},
		"quoted and then locked": {quoted: true, locked: true, spared: true},
	} {
		n := &Node{Name: "web", link: link{client: withoutTPM(t), quoted: c.quoted, locked: c.locked}}
		err := r.lock(t.Context(), n)
		if c.spared && err != nil || !c.spared && (err == nil || err.Error() != "no TPM") {
			t.Errorf("%s: got %v", name, err)
		}
		if n.hangUp(); n.quoted {
			t.Errorf("%s: its quote outlasts the connection", name)
		}
	}
}
