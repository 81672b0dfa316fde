package frozen

import (
	"net/http"
	"net/http/httptest"

	"github.com/outfit/outfit/internal/testutil/registrytest"
)

// serve starts modules.example, with the site's web-server/, and an empty registry.example. Outfit reaches both
// through a proxy on loopback, so that no port gets into a fixture.
func (s *site) serve() *registrytest.Registry {
	registry, hosts := registrytest.Olareg(s.t), http.NewServeMux()
	hosts.Handle("registry.example/", registry)
	hosts.Handle("modules.example/", http.FileServer(http.Dir(s.path("web-server"))))
	proxy := httptest.NewServer(hosts)
	s.t.Cleanup(proxy.Close)
	s.proxy = proxy.URL
	return registry
}

// Where the registry has the module issue.
const issueRepository, issueTag = "modules/issue", "2.0.0"
