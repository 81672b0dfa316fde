package dockerapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
)

func (e *Client) ensureNetwork(ctx context.Context, name string, labels map[string]string) error {
	if _, err := e.api.NetworkInspect(ctx, name, client.NetworkInspectOptions{}); !errdefs.IsNotFound(err) {
		return err
	}
	// The filter knows containers by this name. An engine's own could be any bridge's.
	bridge := resource.BridgePrefix + digest.FromString(name).Encoded()[:10]
	if e.name == engine.Podman {
		return e.createPodmanNetwork(ctx, podmanNetwork{Name: name, Driver: "bridge", Interface: bridge, DNS: true, Labels: labels})
	}
	_, err := e.api.NetworkCreate(ctx, name, client.NetworkCreateOptions{
		Driver: "bridge", Labels: labels, Options: map[string]string{"com.docker.network.bridge.name": bridge},
	})
	return err
}

type podmanNetwork struct {
	Name      string            `json:"name"`
	Driver    string            `json:"driver"`
	Interface string            `json:"network_interface"`
	DNS       bool              `json:"dns_enabled"`
	Labels    map[string]string `json:"labels"`
}

// createPodmanNetwork takes Podman's own API. A network made through Docker's is so isolated
// that no container on another can reach even its published ports.
func (e *Client) createPodmanNetwork(ctx context.Context, network podmanNetwork) error {
	body, err := json.Marshal(network)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://podman/v4.0.0/libpod/networks/create", bytes.NewReader(body))
	if err != nil {
		return err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return e.api.Dialer()(ctx) }
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		said, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // it only adds detail
		return fmt.Errorf("podman answered %s: %s", response.Status, bytes.TrimSpace(said))
	}
	return nil
}

// RemoveNetwork removes a network, if it is there.
func (e *Client) RemoveNetwork(ctx context.Context, name string) error {
	_, err := e.api.NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
	return unlessNotFound(err)
}
