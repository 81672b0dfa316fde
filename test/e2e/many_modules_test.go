//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Docker's default pools have room for 30 networks beside its own.
func TestDockerRunsMoreThanThirtyModulesWithContainers(t *testing.T) {
	t.Parallel()
	const count = 32
	h, p := boot(t, "docker"), newProject(t)
	p.box(v1.ImageConfig{})
	var names []string
	for i := range count {
		names = append(names, fmt.Sprint("m", i))
		p.module(names[i], boxImages+fmt.Sprintf(`listens: [{port: %[1]d, from: anywhere}]
install: [{id: web, type: container, image: box, stop_timeout: 0, command: [httpd, -f, -p, "%[1]d"], ports: ["%[1]d"]}]`, 8000+i))
	}
	p.only(h, strings.Join(names, ", "))
	p.apply().Exits(0)
	p.settled()
	h.expect("docker network ls -q --filter name=outfit_ | wc -l", fmt.Sprint(count))
	for i := range count {
		h.run(dial(fmt.Sprint(h.address, ":", 8000+i)))
	}
}
