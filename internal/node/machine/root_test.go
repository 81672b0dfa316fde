package machine

import (
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/resource"
)

// Nodes have containers, volumes and images under these names, so another would lose their data.
func TestNamesInTheEngineNeverChange(t *testing.T) {
	image := resource.Image{Name: "shop/db", Digest: digest.FromString("")}
	const whole, rooted Root = "", "/srv/node"
	for want, got := range map[string]string{
		"outfit_shop":                             whole.NetworkName("shop"),
		"outfit_shop_data":                        whole.VolumeName("shop", "data"),
		"outfit_shop_db":                          whole.ContainerName("shop.db"),
		"outfit-41d8e7b7_shop_db":                 rooted.ContainerName("shop.db"),
		"outfit.invalid/shop/db:e3b0c44298fc1c14": whole.ImageTag(image),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnAbsoluteLinkStaysUnderTheRoot(t *testing.T) {
	for target, want := range map[string]string{"/etc/a": "/node/etc/a", "/../a": "/node/a", "b/c": "b/c"} {
		if got := Root("/node").LinkTarget(target); got != want {
			t.Errorf("%s: got %s, want %s", target, got, want)
		}
	}
}
