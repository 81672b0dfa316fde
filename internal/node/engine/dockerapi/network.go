package dockerapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/resource"
)

// subnetTries allows for others that take a subnet at the same moment.
const subnetTries = 3

// ensureNetwork leaves a network that is there as it is.
func (e *Client) ensureNetwork(ctx context.Context, spec engine.Spec) error {
	_, err := e.api.NetworkInspect(ctx, spec.PrivateNetwork, client.NetworkInspectOptions{})
	if !errdefs.IsNotFound(err) {
		return err
	}
	if e.hasSuitablePools(ctx, spec.Reserved) && e.createNetwork(ctx, spec, netip.Prefix{}) == nil {
		return nil
	}
	taken, err := e.subnets(ctx)
	if err != nil {
		return err
	}
	taken = slices.Concat(taken, spec.Reserved, host.Networks())
	for range subnetTries {
		subnet, found := freeSubnet(taken)
		if !found {
			return errors.New("the node's routes and networks leave no private subnet free")
		}
		if err = e.createNetwork(ctx, spec, subnet); err == nil {
			return nil
		}
		taken = append(taken, subnet)
	}
	return err
}

// createNetwork leaves the subnet to the engine if it is the zero Prefix.
func (e *Client) createNetwork(ctx context.Context, spec engine.Spec, subnet netip.Prefix) error {
	// The filter knows containers by this name. An engine's own could be any bridge's.
	bridge := resource.BridgePrefix + digest.FromString(spec.PrivateNetwork).Encoded()[:10]
	if e.name == engine.Podman {
		wanted := podmanNetwork{Name: spec.PrivateNetwork, Driver: "bridge", Interface: bridge, DNS: true, Labels: spec.SharedLabels}
		if subnet.IsValid() {
			wanted.Subnets = []podmanSubnet{{subnet}}
		}
		return e.createPodmanNetwork(ctx, wanted)
	}
	options := client.NetworkCreateOptions{
		Driver:  "bridge",
		Labels:  spec.SharedLabels,
		Options: map[string]string{"com.docker.network.bridge.name": bridge},
	}
	if subnet.IsValid() {
		options.IPAM = &network.IPAM{Config: []network.IPAMConfig{{Subnet: subnet, Gateway: subnet.Addr().Next()}}}
	}
	_, err := e.api.NetworkCreate(ctx, spec.PrivateNetwork, options)
	return e.explainMissingChain(err)
}

type podmanSubnet struct {
	Subnet netip.Prefix `json:"subnet"`
}

type podmanNetwork struct {
	Name      string            `json:"name"`
	Driver    string            `json:"driver"`
	Interface string            `json:"network_interface"`
	DNS       bool              `json:"dns_enabled"`
	Labels    map[string]string `json:"labels"`
	Subnets   []podmanSubnet    `json:"subnets,omitempty"`
}

// createPodmanNetwork takes Podman's own API. A network made through Docker's is so isolated
// that no container on another can reach even its published ports.
func (e *Client) createPodmanNetwork(ctx context.Context, wanted podmanNetwork) error {
	body, err := json.Marshal(wanted)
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
