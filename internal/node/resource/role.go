package resource

// Role is what Outfit generated a resource for, or why it treats one specially. It is stored beside the resource, not in it,
// so that the resource's JSON keeps its bytes.
type Role struct {
	Kind RoleKind `json:"kind"`
	// Grantee is the node of the consumer that a Grant is for.
	Grantee string `json:"grantee,omitempty"`
}

// RoleKind is one of the roles that plans, reverts and status treat specially.
type RoleKind string

// The kinds.
const (
	// Ordinary is every other resource.
	Ordinary RoleKind = "ordinary"
	// Grant is a provider's copy of one consumer's credential, and GrantFolder holds those.
	Grant       RoleKind = "grant"
	GrantFolder RoleKind = "grant-folder"
	// ConsumerList is the file that tells a provider of its consumers.
	ConsumerList RoleKind = "consumer-list"
	// Certificate is the node's certificate, or that of the project's CA.
	Certificate RoleKind = "certificate"
	// PrivateFile is a module's file whose content is never shown.
	PrivateFile RoleKind = "private"
)
