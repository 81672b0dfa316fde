package composeimport

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/distribution/reference"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/project/placeholder"
	"github.com/outfit/outfit/internal/secret/detect"
)

var (
	// everyServiceKeys are translated for any service, and containerKeys for one that keeps running. `expose`
	// and `attach` need nothing: a module's containers reach all of each other's ports, and none is attached.
	everyServiceKeys = strings.Fields(`attach build command configs container_name depends_on entrypoint env_file environment expose image
		links networks profiles restart scale secrets user volumes`)
	containerKeys = strings.Fields(`cap_add cap_drop cpus deploy devices extra_hosts healthcheck init label_file labels logging mem_limit network_mode
		ports privileged read_only shm_size stop_grace_period tmpfs working_dir`)
)

// service is a Compose service that is being translated.
type service struct {
	*translation
	config types.ServiceConfig
	out    installEntry
	// targets are where something is mounted.
	targets []string
}

func (s *service) key(name string) string { return "services." + s.config.Name + "." + name }

func (t *translation) addService(config types.ServiceConfig) {
	s := &service{
		translation: t,
		config:      config,
		out:         installEntry{ID: t.idOf(config.Name), Type: "container", Env: map[string]string{}},
	}
	isJob := t.isJob(config.Name)
	if reason := s.whyUnsupported(isJob); reason != "" {
		t.note("services."+config.Name, "left out, since %s", reason)
		return
	}
	if !s.addImage() {
		return
	}
	s.addEnvironment()
	s.out.User = s.plain(s.key("user"), config.User, nil)
	s.addMounts(isJob)
	s.addDependencies()
	s.noteNames()
	if isJob {
		s.makeRun()
		t.noteUnsupported("services."+config.Name, config, everyServiceKeys...)
	} else {
		s.addCommand()
		s.addPorts()
		s.addOptions()
		s.addLimits()
		s.addLogging()
		s.addHealthCheck()
		s.addUpdate()
		s.addReplicas()
		t.noteUnsupported("services."+config.Name, config, slices.Concat(everyServiceKeys, containerKeys)...)
	}
	t.services = append(t.services, s.out)
}

// isJob reports whether another service waits for this one to end.
func (t *translation) isJob(name string) bool {
	return slices.ContainsFunc(t.ServiceNames(), func(other string) bool {
		return t.Services[other].DependsOn[name].Condition == types.ServiceConditionCompletedSuccessfully
	})
}

func (s *service) whyUnsupported(isJob bool) string {
	switch {
	case s.config.Provider != nil:
		return "it is a provider's, and no container"
	case s.config.GetScale() == 0:
		return "it has no replicas"
	case strings.Contains(s.config.NetworkMode, ":"):
		// With a network of its own, what went through a VPN's container would go around it.
		return "it can't share another container's network"
	case isJob && len(s.config.Entrypoint)+len(s.config.Command) == 0:
		return "it runs once, which takes a command"
	default:
		return ""
	}
}

func (s *service) addImage() bool {
	from := s.config.Image
	named, err := reference.ParseNormalizedNamed(from)
	builder, isBuilt := s.builderOf(from)
	switch {
	case s.config.Build != nil:
		s.out.Image = s.addBuild(s.config)
		return true
	case isBuilt:
		s.out.Image = s.addBuild(builder)
		return true
	case s.secrets.hasToken(from):
		s.note("services."+s.config.Name, "left out, since its image's name seems to hold a secret")
		return false
	case err != nil:
		s.note("services."+s.config.Name, "left out, since %q is not an image's name", from)
		return false
	case slices.Contains([]string{"oci", "archive", "project"}, strings.Split(from, ":")[0]): // Outfit's own kinds of source
		from = named.String()
	}
	name := s.config.Name
	if slices.ContainsFunc(s.ServiceNames(), func(other string) bool {
		return other != name && s.Services[other].Image == s.config.Image
	}) {
		name = path.Base(named.Name())
	}
	s.out.Image = s.images.name(from, slug(name, "image"))
	s.manifest.Images[s.out.Image] = image{From: from}
	return true
}

func (s *service) addEnvironment() {
	for _, name := range slices.Sorted(maps.Keys(s.config.Environment)) {
		key := s.key("environment." + name)
		value := s.config.Environment[name]
		written := s.plain(key, name, new(resource.EnvName))
		switch {
		case written == "":
		case value == nil && detect.IsSecret(name, ""):
			s.out.Env[written] = s.secrets.add(name, "", "the variable "+name).placeholder()
		case value == nil:
			s.note(key, "left out, since it takes its value from the environment, which has none")
		case !isText(*value):
			s.note(key, "left out, since it isn't text")
		default:
			s.out.Env[written] = s.secrets.extractFromValue(name, *value, key)
			if detect.IsSecret(name, *value) && s.secrets.hasToken(*value) && s.secrets.byToken(*value) == nil {
				s.note(key, "only its variables became secrets; check the text around them")
			}
		}
	}
}

func (s *service) addDependencies() {
	for _, name := range slices.Sorted(maps.Keys(s.config.DependsOn)) {
		dependency := s.config.DependsOn[name]
		key := s.key("depends_on." + name)
		at := slices.IndexFunc(s.services, func(r installEntry) bool { return r.ID == s.ids.of["services."+name] })
		switch {
		case at < 0:
			s.note(key, "not waited for, since it was left out")
			continue
		case dependency.Condition == types.ServiceConditionHealthy && s.services[at].Ready == nil:
			s.note(key, "only waited for until it runs, since an image's own health check isn't used; give %s a `ready`", name)
		}
		if dependency.Restart {
			s.out.RestartOn = append(s.out.RestartOn, s.services[at].ID)
		}
	}
}

// noteNames covers the further names that a service went by.
func (s *service) noteNames() {
	if name := s.config.ContainerName; name != "" && name != s.out.ID {
		s.note(s.key("container_name"), "not translated; the other services must dial %s", s.out.ID)
	}
	for _, link := range s.config.Links {
		if target, alias, has := strings.Cut(link, ":"); has && alias != target {
			s.note(s.key("links"), "the alias %s is not translated; dial %s", alias, target)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Networks)) {
		s.noteUnsupported(s.key("networks."+name), s.config.Networks[name])
	}
}

func (s *service) addOptions() {
	c := s.config
	out := &s.out
	out.Privileged = c.Privileged
	out.ReadOnly = c.ReadOnly
	out.Init = c.Init != nil && *c.Init
	out.Workdir = s.plain(s.key("working_dir"), c.WorkingDir, new(resource.Location))
	out.CapAdd = s.plainList(s.key("cap_add"), c.CapAdd, new(resource.Capability))
	out.CapDrop = s.plainList(s.key("cap_drop"), c.CapDrop, new(resource.Capability))
	for _, host := range slices.Sorted(slices.Values(c.ExtraHosts.AsList(":"))) {
		if name, isGateway := strings.CutSuffix(host, ":host-gateway"); isGateway {
			s.note(s.key("extra_hosts"), "%s is left out; a container reaches its own node as ${node:name}.internal", name)
		} else {
			out.Hosts = append(out.Hosts, s.plainList(s.key("extra_hosts"), []string{host}, new(resource.Host))...)
		}
	}
	for _, device := range c.Devices {
		written := strings.TrimRight(fmt.Sprintf("%s:%s:%s",
			device.Source, cmp.Or(device.Target, device.Source), device.Permissions), ":")
		out.Devices = append(out.Devices, s.plainList(s.key("devices"), []string{written}, new(resource.Device))...)
	}
	if c.NetworkMode != "bridge" && c.NetworkMode != "default" {
		out.Network = s.plain(s.key("network_mode"), c.NetworkMode, new(resource.Network))
	}
	if c.StopGracePeriod != nil {
		out.StopTimeout = s.plain(s.key("stop_grace_period"), time.Duration(*c.StopGracePeriod).String(), new(resource.Duration))
	}
	if c.Restart != types.RestartPolicyAlways && c.Restart != types.RestartPolicyUnlessStopped {
		s.unrestarted = append(s.unrestarted, c.Name)
	}
	s.addLabels()
}

func (s *service) addLabels() {
	s.out.Labels = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(s.config.Labels)) {
		key := s.key("labels." + name)
		value := s.config.Labels[name]
		if value != "" && detect.IsSecret(name[strings.LastIndexByte(name, '.')+1:], value) {
			s.note(key, holdsSecret)
		} else if written := s.plain(key, name, new(resource.Label)); written != "" &&
			(value == "" || s.plain(key, value, nil) != "") {
			s.out.Labels[written] = placeholder.Escape(value)
		}
	}
}

func (s *service) addLogging() {
	stated := s.config.Logging
	if stated == nil {
		return
	}
	s.noteUnsupported(s.key("logging"), stated, "driver", "options")
	s.out.Logging = logging{Driver: s.plain(s.key("logging.driver"), stated.Driver, nil), Options: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(stated.Options)) {
		key := s.key("logging.options." + name)
		value := stated.Options[name]
		if value != "" && detect.IsSecret(name, value) {
			s.note(key, "left out, since it seems to hold a secret; put it in the engine's own log options")
		} else if written := s.plain(key, name, nil); written != "" && s.plain(key, value, nil) != "" {
			s.out.Logging.Options[written] = placeholder.Escape(value)
		}
	}
}

func (s *service) addLimits() {
	memory := s.config.MemLimit
	cpus := s.config.CPUS
	if deploy := s.config.Deploy; deploy != nil {
		if limits := deploy.Resources.Limits; limits != nil {
			memory = cmp.Or(limits.MemoryBytes, memory)
			cpus = cmp.Or(float32(limits.NanoCPUs), cpus)
			s.noteUnsupported(s.key("deploy.resources.limits"), limits, "memory", "cpus")
		}
		s.noteUnsupported(s.key("deploy.resources"), deploy.Resources, "limits")
		s.noteUnsupported(s.key("deploy"), deploy, "resources", "replicas", "update_config")
	}
	s.out.Memory = s.plain(s.key("mem_limit"), sizeText(memory), new(resource.Bytes))
	s.out.ShmSize = s.plain(s.key("shm_size"), sizeText(s.config.ShmSize), new(resource.Bytes))
	if cpus != 0 {
		s.out.CPUs = s.plain(s.key("cpus"), strconv.FormatFloat(float64(cpus), 'f', -1, 32), new(resource.NanoCPUs))
	}
}

func sizeText(size types.UnitBytes) string {
	switch {
	case size == 0:
		return ""
	case size%(1<<20) == 0:
		return fmt.Sprintf("%dMi", size>>20)
	default:
		return strconv.FormatInt(int64(size), 10)
	}
}
