package fleet

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/spec"
	"github.com/outfit/outfit/internal/project/state"
)

const lookupTimeout = 5 * time.Second

// LookUp resolves a node's address. It keeps the last one if that is among the answers, or if there is no answer.
func (f *Fleet) LookUp(ctx context.Context, name spec.Name, last state.Location) state.Location {
	found := last
	if f.Project.Spec.Nodes[name].Address == "" {
		host, err := f.target(name).Address(ctx)
		if err != nil { // connecting reports that
			return last
		}
		if host != last.Host {
			found.Host = host
			found.Address = netip.Addr{}
		}
	}
	if literal := resource.ParseIP(found.Host); literal.IsValid() {
		found.Address = literal
		return found
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	answers, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", found.Host) // behind a jump host there are none, and the node is asked
	for i, answer := range answers {
		answers[i] = resource.ParseIP(answer.String())
	}
	if len(answers) > 0 && !slices.Contains(answers, found.Address) {
		found.Address = slices.MinFunc(answers, netip.Addr.Compare)
	}
	return found
}
