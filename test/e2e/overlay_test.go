//go:build e2e

package e2e

import "testing"

func TestAnOverlayThatIsChangedByHandIsInThePlan(t *testing.T) {
	t.Parallel()
	h, peer, p := boot(t, "none"), boot(t, "none"), newProject(t)
	p.nodes("one: {ssh: "+h.name+", modules: [overlay]}", "two: {ssh: "+peer.name+", modules: [overlay]}")
	p.apply().Exits(0)
	const setPeer = "wg set outfit0 peer $(wg show outfit0 peers) "
	for damage, drift := range map[string]string{
		setPeer + "allowed-ips 10.213.0.0/24":            "routes other addresses to a peer",
		setPeer + "endpoint " + controllerAddress + ":9": "dials a peer at " + controllerAddress + ":9",
		"ip link delete outfit0":                         "the interface outfit0 is missing",
	} {
		h.run(damage)
		p.outfit("plan", "--check").Exits(4).Says(drift)
		p.apply().Exits(0).Says("repaired service overlay.interface")
	}
	p.settled()
}
