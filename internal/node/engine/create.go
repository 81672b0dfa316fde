package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/node/resource"
)

// Spec is a container to create. Its volumes' sources are real paths and the engine's
// own names.
type Spec struct {
	resource.Container
	Name, ImageTag string
	// PrivateNetwork is joined under Alias, unless the container states a network.
	PrivateNetwork, Alias string
	// Owner labels the container, and the network and volumes made for it.
	Owner map[string]string
	// Marks are further labels for the container alone.
	Marks map[string]string
	// Restart makes the engine start it again unless it is stopped.
	Restart bool
}

// Create makes a container, and the network and volumes that it lacks.
func (e *Engine) Create(ctx context.Context, spec Spec) error {
	options := client.ContainerCreateOptions{Name: spec.Name, Config: spec.config(), HostConfig: spec.hostConfig(e.Name)}
	if spec.Network == "" {
		if err := e.ensureNetwork(ctx, spec.PrivateNetwork, spec.Owner); err != nil {
			return fmt.Errorf("making the network %s: %w", spec.PrivateNetwork, err)
		}
		options.NetworkingConfig = &network.NetworkingConfig{
			EndpointsConfig: map[string]*network.EndpointSettings{spec.PrivateNetwork: {Aliases: []string{spec.Alias}}},
		}
	}
	for _, volume := range spec.Volumes {
		if !volume.Named() {
			continue
		}
		if _, err := e.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: volume.Source, Labels: spec.Owner}); err != nil {
			return fmt.Errorf("making the volume %s: %w", volume.Source, err)
		}
	}
	created, err := e.api.ContainerCreate(ctx, options)
	if err != nil {
		return err
	}
	// An engine that can't enforce a limit only warns, and drops it.
	for _, warning := range created.Warnings {
		if strings.Contains(warning, "discarded") {
			return errors.Join(fmt.Errorf("%s can't run it as declared: %s", e.Name, warning), e.Remove(ctx, spec.Name))
		}
	}
	return nil
}

func (s Spec) config() *container.Config {
	config := &container.Config{
		Image: s.ImageTag, Cmd: s.Command, Entrypoint: s.Entrypoint, Env: resource.Environ(s.Env),
		User: s.User, WorkingDir: string(s.Workdir), Labels: map[string]string{}, ExposedPorts: network.PortSet{},
	}
	for key, value := range s.Labels {
		config.Labels[string(key)] = value
	}
	maps.Copy(config.Labels, s.Owner)
	maps.Copy(config.Labels, s.Marks)
	for _, port := range s.Ports {
		config.ExposedPorts[portOf(port)] = struct{}{}
	}
	if s.StopTimeout != nil {
		config.StopTimeout = new(int(math.Ceil(time.Duration(*s.StopTimeout).Seconds())))
	}
	return config
}

func (s Spec) hostConfig(engine string) *container.HostConfig {
	config := &container.HostConfig{
		NetworkMode: container.NetworkMode(cmp.Or(string(s.Network), s.PrivateNetwork)),
		ExtraHosts:  texts(s.Hosts), CapAdd: texts(s.CapAdd), CapDrop: texts(s.CapDrop),
		Privileged: s.Privileged, ReadonlyRootfs: s.ReadOnly, ShmSize: int64(s.ShmSize),
		PortBindings: network.PortMap{}, Tmpfs: map[string]string{},
		Resources: container.Resources{Memory: int64(s.Memory), NanoCPUs: int64(s.CPUs)},
	}
	if s.Restart {
		config.RestartPolicy.Name = container.RestartPolicyUnlessStopped
	}
	if s.Init {
		config.Init = new(true)
	}
	for _, port := range s.Ports {
		binding := network.PortBinding{HostIP: port.Address, HostPort: strconv.Itoa(int(port.Machine))}
		config.PortBindings[portOf(port)] = append(config.PortBindings[portOf(port)], binding)
	}
	for _, volume := range s.Volumes {
		// Docker makes a missing bind's source each time that it starts the container, even
		// at boot with a disk not mounted. It doesn't for a mount, but that can't relabel.
		if engine != Docker || volume.Named() || strings.ContainsAny(volume.Options, "zZ") {
			config.Binds = append(config.Binds, volume.String())
			continue
		}
		config.Mounts = append(config.Mounts, mount.Mount{
			Type: mount.TypeBind, Source: volume.Source, Target: string(volume.Target), ReadOnly: strings.Contains(volume.Options, "ro"),
		})
	}
	for _, tmpfs := range s.Tmpfs {
		config.Tmpfs[string(tmpfs.Target)] = tmpfs.Options
	}
	for _, device := range s.Devices {
		config.Devices = append(config.Devices, container.DeviceMapping{
			PathOnHost: string(device.Source), PathInContainer: string(device.Target), CgroupPermissions: device.Permissions,
		})
	}
	return config
}

func portOf(port resource.Port) network.Port {
	parsed, _ := network.PortFrom(port.Container, network.IPProtocol(port.Protocol)) // fails only with no protocol
	return parsed
}

func texts[T ~string](values []T) []string {
	var out []string
	for _, value := range values {
		out = append(out, string(value))
	}
	return out
}
