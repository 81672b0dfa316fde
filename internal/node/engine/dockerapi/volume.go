package dockerapi

import (
	"context"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/outfit/outfit/internal/node/engine"
)

// Volumes lists the engine's volumes.
func (e *Client) Volumes(ctx context.Context) ([]engine.Volume, error) {
	listed, err := e.api.VolumeList(ctx, client.VolumeListOptions{})
	if err != nil {
		return nil, err
	}
	var volumes []engine.Volume
	for _, found := range listed.Items {
		volume := engine.Volume{Name: found.Name, Labels: found.Labels}
		// A volume on a device or a share is at its mount point only while a container has it.
		if found.Driver == "local" && found.Options["device"] == "" {
			volume.Path = found.Mountpoint
		} else if found.Options["type"] == "none" || found.Options["o"] == "bind" {
			volume.Path = found.Options["device"]
		}
		volumes = append(volumes, volume)
	}
	return volumes, nil
}

// CreateVolume makes a volume with no labels, as a user would.
func (e *Client) CreateVolume(ctx context.Context, name string) error {
	_, err := e.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name})
	return err
}

// RemoveVolume never forces, which in Podman would remove the volume's containers too.
func (e *Client) RemoveVolume(ctx context.Context, name string) error {
	_, err := e.api.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
	return unlessNotFound(err)
}

func mountsOf(points []container.MountPoint) []engine.Mount {
	var mounts []engine.Mount
	for _, point := range points {
		switch point.Type {
		case mount.TypeVolume:
			mounts = append(mounts, engine.Mount{Volume: point.Name, Writable: point.RW})
		case mount.TypeBind:
			mounts = append(mounts, engine.Mount{Path: point.Source, Writable: point.RW})
		default: // the other kinds hold nothing that lasts
		}
	}
	return mounts
}
