package composeimport

import (
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/node/resource"
)

// addUpdate keeps Compose's order, since nothing says that two versions of a service may run at once.
// It comes after the ports, mounts and network.
func (s *service) addUpdate() {
	s.out.Update = resource.StopFirst
	if s.config.Deploy == nil || s.config.Deploy.UpdateConfig == nil {
		return
	}
	stated := s.config.Deploy.UpdateConfig
	s.noteUnsupported(s.key("deploy.update_config"), stated, "order")
	if stated.Order != string(resource.StartFirst) {
		return
	}
	if why := s.whyAlone(); why != "" {
		s.note(s.key("deploy.update_config.order"), "it stops first, since %s", why)
		return
	}
	s.out.Update = resource.StartFirst
}

// addReplicas comes after addUpdate.
func (s *service) addReplicas() {
	count := s.config.GetScale()
	if count <= 1 {
		return
	}
	isAnonymous := func(v types.ServiceVolumeConfig) bool { return v.Type == types.VolumeTypeVolume && v.Source == "" }
	body := s.body()
	body.Replicas = count
	why := s.whyAlone()
	switch {
	case why != "":
	case count > resource.MaxReplicas:
		why = "that is more than a node takes"
	case slices.ContainsFunc(s.config.Volumes, isAnonymous):
		why = "replicas here would share its anonymous volume"
	case body.CheckSharedData(resource.UpdateFacts{}) != nil:
		why = "replicas would write to one mount; if they may, set `replicas` and `update: start-first`"
	default:
		s.out.Replicas = count
		return
	}
	s.note("services."+s.config.Name, "runs once on each node, not %d times, since %s", count, why)
}

// whyAlone says why two of the service's containers can't run on one node, or returns "".
func (s *service) whyAlone() string {
	if s.out.Network == string(resource.HostNetwork) {
		return "it uses the machine's network"
	}
	if _, has := s.body().UDPPort(); has {
		return "it publishes a UDP port"
	}
	return ""
}

// body has the order, ports and mounts of the container that the service has become.
func (s *service) body() *resource.Container {
	body := &resource.Container{Update: s.out.Update}
	for _, written := range s.out.Ports {
		var port resource.Port
		if port.UnmarshalText([]byte(written)) == nil {
			body.Ports = append(body.Ports, port)
		}
	}
	for _, written := range s.out.Volumes {
		var mount resource.Volume
		if mount.UnmarshalText([]byte(strings.Replace(written, "${setting:data}", "/srv", 1))) == nil {
			body.Volumes = append(body.Volumes, mount)
		}
	}
	return body
}
