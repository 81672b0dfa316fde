package dockerapi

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

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/resource"
)

// Create makes a container, and the network and volumes that it lacks.
func (e *Client) Create(ctx context.Context, spec engine.Spec) error {
	options := client.ContainerCreateOptions{Name: spec.Name, Config: containerConfig(spec), HostConfig: hostConfig(spec, e.name)}
	if spec.Network == "" {
		if err := e.ensureNetwork(ctx, spec); err != nil {
			return fmt.Errorf("making the network %s: %w", spec.PrivateNetwork, err)
		}
		options.NetworkingConfig = &network.NetworkingConfig{
			EndpointsConfig: map[string]*network.EndpointSettings{spec.PrivateNetwork: {Aliases: strings.Fields(spec.Alias)}},
		}
	}
	for _, volume := range spec.Volumes {
		if !volume.Named() {
			continue
		}
		if _, err := e.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: volume.Source, Labels: spec.SharedLabels}); err != nil {
			return fmt.Errorf("making the volume %s: %w", volume.Source, err)
		}
	}
	return e.createWithLogLimit(ctx, options)
}

func (e *Client) createContainer(ctx context.Context, options client.ContainerCreateOptions) error {
	created, err := e.api.ContainerCreate(ctx, options)
	if err != nil {
		return err
	}
	// An engine that can't enforce a limit only warns, and drops it.
	for _, warning := range created.Warnings {
		if strings.Contains(warning, "discarded") {
			return errors.Join(fmt.Errorf("%s can't run it as declared: %s", e.name, warning), e.Remove(ctx, options.Name))
		}
	}
	return nil
}

func containerConfig(s engine.Spec) *container.Config {
	config := &container.Config{
		Image:        s.ImageTag,
		Hostname:     s.Hostname,
		Cmd:          s.Command,
		Entrypoint:   s.Entrypoint,
		Env:          resource.Environ(s.Env),
		User:         s.User,
		WorkingDir:   string(s.Workdir),
		Labels:       map[string]string{},
		ExposedPorts: network.PortSet{},
		OpenStdin:    s.Attached,
		StdinOnce:    s.Attached,
		AttachStdin:  s.Attached,
		Tty:          s.Terminal,
	}
	for key, value := range s.Labels {
		config.Labels[string(key)] = value
	}
	maps.Copy(config.Labels, s.SharedLabels)
	maps.Copy(config.Labels, s.OwnLabels)
	for _, port := range s.Ports {
		config.ExposedPorts[portOf(port)] = struct{}{}
	}
	config.StopTimeout = new(defaultStopSeconds)
	if s.StopTimeout != nil {
		config.StopTimeout = new(int(math.Ceil(time.Duration(*s.StopTimeout).Seconds())))
	}
	if *config.StopTimeout == 0 {
		config.Labels[noGraceLabel] = "true"
	}
	return config
}

func hostConfig(s engine.Spec, engineName string) *container.HostConfig {
	config := &container.HostConfig{
		NetworkMode:    container.NetworkMode(cmp.Or(string(s.Network), s.PrivateNetwork)),
		ExtraHosts:     texts(s.Hosts),
		CapAdd:         texts(s.CapAdd),
		CapDrop:        texts(s.CapDrop),
		Privileged:     s.Privileged,
		ReadonlyRootfs: s.ReadOnly,
		ShmSize:        int64(s.ShmSize),
		PortBindings:   network.PortMap{},
		Tmpfs:          map[string]string{},
		LogConfig:      container.LogConfig{Type: s.Logging.Driver, Config: s.Logging.Options},
		Resources:      container.Resources{Memory: int64(s.Memory), NanoCPUs: int64(s.CPUs)},
	}
	if s.Restart {
		config.RestartPolicy.Name = container.RestartPolicyUnlessStopped
	}
	if s.Unconfined {
		config.SecurityOpt = []string{"label=disable"}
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
		if engineName != engine.Docker || volume.Named() || strings.ContainsAny(volume.Options, "zZ") {
			config.Binds = append(config.Binds, volume.String())
			continue
		}
		config.Mounts = append(config.Mounts, mount.Mount{
			Type: mount.TypeBind, Source: volume.Source, Target: string(volume.Target),
			ReadOnly: strings.Contains(volume.Options, "ro"),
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
