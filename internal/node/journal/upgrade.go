package journal

import (
	"strings"

	"github.com/outfit/outfit/internal/node/resource"
)

// roleOrInferred returns a stored role. Outfit 0.1.0 stored none, so for its entries the role is
// worked out from the ids that it generated. The next apply that changes the node stores the declared one.
func roleOrInferred(stored resource.Role, r resource.Resource) resource.Role {
	if stored.Kind != "" {
		return stored
	}
	_, name := resource.SplitID(r.ID)
	_, consumer, hasConsumer := strings.Cut(name, ":")
	isFile := resource.Is[*resource.File](r)
	switch {
	case isFile && hasConsumer && strings.HasPrefix(name, "grant-"):
		node, _, _ := strings.Cut(consumer, ".")
		return resource.Role{Kind: resource.Grant, Grantee: node}
	case isFile && strings.HasPrefix(name, "received-"):
		return resource.Role{Kind: resource.ConsumerList}
	case isFile && (name == "certificate" || name == "authority"):
		return resource.Role{Kind: resource.Certificate}
	case resource.Is[*resource.Directory](r) && strings.HasPrefix(name, "grants-"):
		return resource.Role{Kind: resource.GrantFolder}
	default:
		return resource.Role{Kind: resource.Ordinary}
	}
}
