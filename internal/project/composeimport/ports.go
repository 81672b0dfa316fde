package composeimport

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/outfit/outfit/internal/node/resource"
)

// firstSpare starts a run of ports that neither Outfit nor Linux, for outgoing connections, gives out.
const firstSpare = 30000

// reservePorts keeps a port that is left to the engine off those that are stated.
func (t *translation) reservePorts() {
	for _, config := range t.Services {
		for _, port := range config.Ports {
			if parsed, err := parsePort(port, port.Published); err == nil {
				t.stated = append(t.stated, parsed)
			}
		}
	}
}

func parsePort(port types.ServicePortConfig, published string) (parsed resource.Port, _ error) {
	if port.HostIP != "" {
		published = net.JoinHostPort(strings.Trim(port.HostIP, "[]"), published)
	}
	return parsed, parsed.UnmarshalText(fmt.Appendf(nil, "%s:%d/%s", published, port.Target, cmp.Or(port.Protocol, resource.TCP)))
}

func (s *service) addPorts() {
	key := s.key("ports")
	for _, port := range s.config.Ports {
		s.noteUnsupported(key, port, "mode", "host_ip", "target", "published", "protocol")
		parsed, err := s.choosePort(port)
		switch {
		case s.config.NetworkMode == "host" || s.config.NetworkMode == "none":
			s.note(key, "left out, since nothing is published with network_mode: %s", s.config.NetworkMode)
		case err != nil:
			s.note(key, "left out: %v", err)
		case slices.ContainsFunc(s.published, parsed.Clashes):
			s.note(key, "%s is left out, since that port is published already", parsed)
		default:
			s.published = append(s.published, parsed)
			s.out.Ports = append(s.out.Ports, parsed.String())
			if strconv.Itoa(int(parsed.Machine)) != port.Published {
				s.note(key, "the engine chose the machine's port for %d; now it is %d", port.Target, parsed.Machine)
			}
		}
	}
}

func (s *service) choosePort(port types.ServicePortConfig) (resource.Port, error) {
	first, _, isRange := strings.Cut(port.Published, "-")
	if first == "" || first == "0" {
		first = strconv.Itoa(firstSpare)
		isRange = true
	}
	parsed, err := parsePort(port, first)
	for err == nil && isRange && parsed.Machine < 65535 &&
		slices.ContainsFunc(slices.Concat(s.stated, s.published), parsed.Clashes) {
		parsed.Machine++
	}
	return parsed, err
}
