package resource

// What the overlay is made of, on every node.
const (
	OverlayInterface          = "outfit0"
	OverlayConfig    Path     = "/etc/wireguard/" + OverlayInterface + ".conf"
	OverlayUnit      UnitName = "outfit-overlay.service"
)
