package resource

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
)

var (
	plainImage  = digest.FromString("plain")
	volumeImage = digest.FromString("with a volume")
	ableNode    = UpdateFacts{
		ImageVolumes: ImageVolumes{plainImage: nil, volumeImage: {"/data"}},
		Sockets:      []Path{"/run/dbus/system_bus_socket"},
		Nft:          true,
		Root:         true,
	}
)

// webWith returns a container that starts first, until further keys of its JSON replace some.
func webWith(t *testing.T, keys string) Resource {
	t.Helper()
	var r Resource
	written := `{"id": "app.web", "type": "container", "image": "app@` + plainImage.String() + `", "ports": ["80:80"], "ready": {"tcp": "127.0.0.1:80"}`
	if keys != "" {
		written += ", " + keys
	}
	if err := json.Unmarshal([]byte(written+"}"), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func imageKey(image digest.Digest) string { return `"image": "app@` + image.String() + `"` }

func TestWhatMakesAContainerStopFirst(t *testing.T) {
	for _, c := range []struct {
		keys string
		// byDefault and ifStated are empty for start-first. The latter is with `update: start-first`.
		byDefault, ifStated StopReason
	}{
		{"", "", ""},
		{`"volumes": ["/etc/app:/etc/app:ro,z", "assets:/assets:ro"], "tmpfs": ["/tmp"]`, "", ""},
		{`"ports": ["0.0.0.0:80:80"], "machine_ports": ["80"], "replicas": 3`, "", ""},
		{imageKey(volumeImage) + `, "tmpfs": ["/data"]`, "", ""},
		{imageKey(volumeImage) + `, "volumes": ["data:/data:ro"]`, "", ""},
		{imageKey(volumeImage), HasImageVolume, ""},
		{imageKey(digest.FromString("lost")), ImageUnknown, ""},
		{`"ready": null`, NoReadyCheck, ""},
		{`"ready": null, "ready": {}`, NoReadyCheck, ""},
		{`"ports": []`, NoTCPPort, ""},
		{`"volumes": ["data:/data"]`, HasWritable, ""},
		{`"volumes": ["/srv/app:/data:rw,z"]`, HasWritable, ""},
		{`"volumes": ["/var/run/docker.sock:/docker.sock:ro"]`, HasSocket, ""},
		{`"volumes": ["/run/dbus/system_bus_socket:/bus:ro"]`, HasSocket, ""},
		{`"volumes": ["/dev/ttyUSB0:/dev/ttyUSB0:ro"]`, HasDevice, ""},
		{`"devices": ["/dev/dri"]`, HasDevice, ""},
		{`"privileged": true`, IsPrivileged, ""},
		{`"ports": ["10.0.0.1:80:80"]`, HasFixedAddress, ""},
		{`"ports": ["80:80", "80:80/udp"]`, HasUDPPort, HasUDPPort},
		{`"ports": [], "network": "host"`, OnHostNetwork, OnHostNetwork},
	} {
		next := webWith(t, c.keys)
		expectReason(t, c.keys, DecideUpdate(next, next, ableNode), c.byDefault)
		body, _ := next.Body.(*Container)
		body.Update = StartFirst
		expectReason(t, c.keys+" and start-first", DecideUpdate(next, next, ableNode), c.ifStated)
		body.Update = StopFirst
		expectReason(t, c.keys+" and stop-first", DecideUpdate(next, next, ableNode), StatedStopFirst)
	}
}

func expectReason(t *testing.T, what string, got UpdateDecision, want StopReason) {
	t.Helper()
	if got.Reason != want || got.StartsFirst() != (want == "") {
		t.Errorf("%s: got %+v, want the reason %q", what, got, want)
	}
	if explained := got.Explain(); want != "" && (got.Remedy() == "" || !strings.Contains(explained, got.Subject) || strings.Contains(explained, "SUBJECT")) {
		t.Errorf("%s: it is explained as %q", what, explained)
	}
}

func TestTheRunningContainerCountsToo(t *testing.T) {
	const stated = `"update": "start-first"`
	for _, c := range []struct {
		running, next string
		want          StopReason
	}{
		{`"ready": null`, "", ""},
		{`"volumes": ["data:/data"]`, "", HasWritable},
		{imageKey(volumeImage), "", HasImageVolume},
		{`"volumes": ["data:/data"]`, stated, ""},
		{`"volumes": ["data:/data"], ` + stated, "", ""},
		// So the version that must run alone also does while it is reverted.
		{`"update": "stop-first"`, "", StatedStopFirst},
		{`"update": "stop-first"`, stated, ""},
		{`"ports": [], "network": "host"`, stated, OnHostNetwork},
	} {
		got := DecideUpdate(webWith(t, c.running), webWith(t, c.next), ableNode)
		expectReason(t, c.running+" to "+c.next, got, c.want)
		if got.OfRunning != (c.want != "") {
			t.Errorf("%s to %s: got %+v", c.running, c.next, got)
		}
	}
}

func TestANodeThatCannotRedirectStopsFirstUnlessThereIsNoPort(t *testing.T) {
	for reason, facts := range map[StopReason]UpdateFacts{
		NoNft:       {Root: true},
		NotRoot:     {Nft: true},
		NodeHasRoot: {Nft: true, Root: true, HasRootFolder: true},
	} {
		facts.ImageVolumes = ableNode.ImageVolumes
		for keys, want := range map[string]StopReason{"": reason, `"update": "start-first"`: reason, `"update": "start-first", "ports": []`: ""} {
			expectReason(t, keys, DecideUpdate(Resource{}, webWith(t, keys), facts), want)
		}
	}
}

func TestTheOrderAndTheNumberOfReplicasRestartNothing(t *testing.T) {
	plain := webWith(t, "").Body
	stated := webWith(t, `"update": "stop-first", "replicas": 3`).Body
	if Fingerprint(plain) != Fingerprint(stated) || SameBody(plain, stated) {
		t.Error("the keys must be in the body, and not in its fingerprint")
	}
}

func TestReplicasShareAnImagesVolumeOnlyIfTheModuleSaysSo(t *testing.T) {
	for keys, refused := range map[string]bool{
		`"replicas": 2`:                          true,
		`"replicas": 2, "update": "stop-first"`:  true,
		`"replicas": 2, "update": "start-first"`: false,
		`"replicas": 2, "tmpfs": ["/data"]`:      false,
		`"replicas": 0`:                          false,
	} {
		body, _ := webWith(t, imageKey(volumeImage)+", "+keys).Body.(*Container)
		if err := body.CheckSharedData(ableNode); (err != nil) != refused {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}
