package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/project/spec"
)

// routeProvision is the one that the catalogue's proxy provides.
const routeProvision = "route"

// The keys of a route.
const (
	hostKey      = "host"
	portKey      = "port"
	pathKey      = "path"
	stripKey     = "strip_path"
	redirectKey  = "redirect_from"
	basicAuthKey = "basic_auth"
)

// site is one host name, as a proxy's template gets it. It has either routes or a redirect.
type site struct {
	Host       string
	RedirectTo string
	// Routes have the longest path first, so the first that matches a request is the right one.
	Routes []*route

	// first is the consumer that named the host first, and at is where.
	first  *binding
	at     yamldoc.Position
	byPath map[string]*route
}

// route is the requests under one path of a site.
type route struct {
	// Path has no slash at its end, so it is empty for the whole site.
	Path      string
	StripPath bool
	Logins    []basicLogin
	// Upstreams are each HOST:PORT.
	Upstreams []string

	first *binding
}

// basicLogin is a user, and the name of the received file that has the password.
type basicLogin struct{ User, Password string }

// siteTable merges the routes that consumers contribute.
type siteTable struct {
	*installer
	sites map[string]*site
	// protected has the logins in front of each upstream that has any.
	protected map[string][]basicLogin
}

// sites is the template function of that name.
func (m *installer) sites(used *budget, provision string) ([]*site, error) {
	const stepsPerConsumer = 50
	if m.module.Accepts[spec.Name(provision)] == nil {
		return nil, fmt.Errorf("the module lists no keys for %q under accepts", provision)
	}
	consumers := m.listed(spec.Name(provision))
	if err := used.spend(len(consumers), stepsPerConsumer); err != nil {
		return nil, err
	}
	t := &siteTable{m, map[string]*site{}, map[string][]basicLogin{}}
	// A consumer that is leaving keeps only what no other has taken over.
	staying, leaving := splitLeaving(consumers)
	for _, b := range append(staying, leaving...) {
		t.addConsumer(b)
	}
	sites := slices.SortedFunc(maps.Values(t.sites), func(a, b *site) int { return cmp.Compare(a.Host, b.Host) })
	for _, s := range sites {
		s.Routes = slices.SortedFunc(maps.Values(s.byPath), func(a, b *route) int {
			return cmp.Or(cmp.Compare(len(b.Path), len(a.Path)), cmp.Compare(a.Path, b.Path))
		})
	}
	return sites, nil
}

func (t *siteTable) addConsumer(b *binding) {
	hosts := itemsOf(b.values.Get(hostKey))
	if len(hosts) == 0 {
		return
	}
	wanted := route{
		Path:      strings.TrimSuffix(textOf(b.values.Get(pathKey)), "/"),
		StripPath: textOf(b.values.Get(stripKey)) == "true",
		Logins:    t.loginsOf(b),
		first:     b,
	}
	upstream := t.fleet.hostName(b.consumer.Node) + ":" + textOf(b.values.Get(portKey))
	// A newcomer may get the port of one that leaves, whose route must not lead past the newcomer's login.
	if logins := t.protected[upstream]; b.leaving && logins != nil && !slices.Equal(logins, wanted.Logins) {
		return
	} else if !b.leaving && wanted.Logins != nil {
		t.protected[upstream] = wanted.Logins
	}
	for _, host := range hosts {
		t.addRoute(host, wanted, upstream)
	}
	for _, from := range itemsOf(b.values.Get(redirectKey)) {
		t.claim(b, from, hosts[0].Text)
	}
}

func (t *siteTable) loginsOf(b *binding) (logins []basicLogin) {
	users := map[string]bool{}
	for _, item := range itemsOf(b.values.Get(basicAuthKey)) {
		user := textOf(item.Get("user"))
		if users[user] {
			t.refuse(b, item.Where("user"), "the user %s is repeated", user)
		}
		users[user] = true
		logins = append(logins, basicLogin{user, textOf(item.Get("password"))})
	}
	slices.SortFunc(logins, func(a, b basicLogin) int { return cmp.Compare(a.User, b.User) })
	return logins
}

// claim returns a host's site, or nil if the host is used in another way already.
func (t *siteTable) claim(b *binding, host *yamldoc.Node, redirectTo string) *site {
	s := t.sites[host.Text]
	if s == nil {
		s = &site{Host: host.Text, RedirectTo: redirectTo, first: b, at: host.At, byPath: map[string]*route{}}
		t.sites[host.Text] = s
	}
	if s.RedirectTo == redirectTo {
		return s
	}
	use := func(redirectTo string) string {
		if redirectTo == "" {
			return "serves it"
		}
		return "redirects it to " + redirectTo
	}
	t.refuse(b, host.At, "%s has two uses: %s %s, and %s %s (%s)", s.Host, b.consumer, use(redirectTo), s.first.consumer, use(s.RedirectTo), s.at)
	return nil
}

func (t *siteTable) addRoute(host *yamldoc.Node, wanted route, upstream string) {
	b := wanted.first
	s := t.claim(b, host, "")
	if s == nil {
		return
	}
	path := strings.ToLower(wanted.Path) // proxies may ignore its case
	if s.byPath[path] == nil {
		s.byPath[path] = &wanted
	}
	r := s.byPath[path]
	both := fmt.Sprintf("%s and %s", r.first.consumer, b.consumer)
	name := s.Host + r.Path
	different := !b.leaving && t.moduleOf(b) != t.moduleOf(r.first)
	switch {
	case different && (!t.alreadyServes(b, s.Host) || !t.alreadyServes(r.first, s.Host)):
		t.refuse(b, host.At, "%s both claim %s, and are no copies of one module; give one of them another host or path", both, name)
		return
	case !slices.Equal(r.Logins, wanted.Logins):
		t.refuse(b, b.values.Where(basicAuthKey), "%s share %s, so they must have the same %s: the same users, with the same secrets", both, name, basicAuthKey)
		return
	case r.StripPath != wanted.StripPath:
		t.refuse(b, b.values.Where(stripKey), "%s share %s, so they must have the same %s", both, name, stripKey)
		return
	case different:
		t.out.Warnings = append(t.out.Warnings, fmt.Sprintf(
			"%s: %s both claim %s, and are no copies of one module, so its answers depend on chance; give one of them another host or path", host.At, both, name))
	}
	if !slices.Contains(r.Upstreams, upstream) {
		r.Upstreams = append(r.Upstreams, upstream)
	}
}

func (t *siteTable) moduleOf(b *binding) spec.Name { return t.fleet.instances[b.consumer].Use.Module }

// alreadyServes reports whether a consumer was applied with all of a host, as it still asks to be. Version 1.0.0 of the
// catalogue's proxy let any modules share a host.
func (t *siteTable) alreadyServes(b *binding, host string) bool {
	earlier := t.fleet.State.Binding(b.consumer, b.Provision, b.Provider)
	if earlier == nil || !earlier.InUse() {
		return false
	}
	values := yamldoc.FromJSON(earlier.Values)
	hadHost := slices.ContainsFunc(itemsOf(values.Get(hostKey)), func(had *yamldoc.Node) bool { return had.Text == host })
	return hadHost && !values.Has(pathKey) && !b.values.Has(pathKey)
}

// refuse says nothing of a consumer that is leaving, since the user can't change that any more.
func (t *siteTable) refuse(b *binding, at yamldoc.Position, format string, args ...any) {
	if !b.leaving {
		t.node.faults.Addf(at, format, args...)
	}
}
