package handlers

import (
	"cmp"
	"errors"
	"maps"
	"strings"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/resource"
)

// ThrowawaySpec returns a copy of r's container that runs a command in place of the image's entrypoint, or with none its own.
// hostsFile is the container's own, if it has one. The caller names the copy.
func ThrowawaySpec(node machine.Reader, r resource.Resource, command engine.Command, hostsFile string) (engine.Spec, error) {
	body, isContainer := r.Body.(*resource.Container)
	if !isContainer {
		return engine.Spec{}, errors.New("only a container can be copied")
	}
	image, err := node.Image(body.Image.Digest)
	if err != nil {
		return engine.Spec{}, err
	}
	spec := engine.Spec{
		Container:      *body,
		ImageTag:       image.Tag,
		PrivateNetwork: node.Root().NetworkName(r.Module()),
		SharedLabels:   map[string]string{machine.ModuleLabel: r.Module()},
		OwnLabels:      map[string]string{machine.ImageLabel: body.Image.String(), machine.ThrowawayLabel: r.ID},
		Attached:       len(command.Args) > 0,
	}
	if spec.Attached {
		spec.Entrypoint = command.Args[:1]
		spec.Command = command.Args[1:]
	}
	spec.User = cmp.Or(command.User, body.User)
	spec.Ports = nil
	spec.Labels = nil                               // a proxy that goes by labels would send it requests
	spec.Logging = resource.Logging{Driver: "none"} // its output may be a dump
	spec.Volumes, err = engineMounts(node.Root(), r, image)
	if err != nil {
		return spec, err
	}
	if hostsFile != "" && takesNames(*body) {
		spec.Hosts = nil
		spec.Volumes = append(spec.Volumes, resource.Volume{Source: hostsFile, Target: resource.Location(resource.HostsPath), Options: "ro,z"})
	}
	declared, err := fillEnv(node, body.Env, r.Secrets())
	spec.Env = map[resource.EnvName]string{}
	maps.Copy(spec.Env, declared)
	for _, variable := range command.Env {
		name, value, _ := strings.Cut(variable, "=")
		spec.Env[resource.EnvName(name)] = value
	}
	return spec, err
}
