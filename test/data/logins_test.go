package data

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/outfit/outfit/internal/project"
	"github.com/outfit/outfit/internal/project/state"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// withConsumers returns a site with the modules db and web, and a function that declares its nodes.
func withConsumers(t *testing.T) (site, func(nodes string)) {
	s := newSite(t)
	s.Module("db", "provides: [database]\ngrants: {database: /grants}")
	s.Module("web", "requires: [database]\nsecrets: {database: /secret}\n"+
		"install: [{id: uses, type: file, path: /uses, content: '${bound:database:from} ${bound:database:as}'}]")
	return s, func(nodes string) { s.Declare(strings.Split(nodes, "; ")...) }
}

func TestAConsumerThatComesBackInALaterApplyKeepsItsDatabase(t *testing.T) {
	const shared = "={name: web, login: shop}"
	for name, c := range map[string]struct {
		applies []string
		want    string
	}{
		"on another node":           {[]string{"p=db; a=web", "p=db; a", "p=db; a; c=web"}, "p a_web"},
		"with the old node deleted": {[]string{"p=db; a=web", "p=db", "p=db; c=web"}, "p a_web"},
		"with a second provider":    {[]string{"p=db; a=web", "p=db; q=db; a", "p=db; q=db; a; c=web"}, "p a_web"},
		"with its provider moved":   {[]string{"p=db; a=web", "p; a", "p; q=db; a; c=web"}, "q a_web"},
		"with its provider renamed": {
			[]string{"p=db; a=web", "p=db; q=db; a", "p={name: pg, module: db, renamed_from: db}; q=db; a; c=web"}, "p a_web",
		},
		"where it had moved to":   {[]string{"p=db; a=web", "p=db; a; c=web", "p=db; a; c", "p=db; a; c=web"}, "p a_web"},
		"as one of two copies":    {[]string{"p=db; a=web; b=web", "p=db; a; b=web", "p=db; a; b=web; c=web"}, "p a_web"},
		"with each copy at home":  {[]string{"p=db; a=web; c=web", "p=db; a; c", "p=db; a=web; c=web"}, "p c_web"},
		"after a shared login":    {[]string{"p=db; a" + shared + "; b" + shared, "p=db; a; b", "p=db; c=web"}, "p shop"},
		"unless that is in use":   {[]string{"p=db; a" + shared + "; b" + shared, "p=db; b" + shared, "p=db; b" + shared + "; c=web"}, "p c_web"},
		"unless it states one":    {[]string{"p=db; a=web", "p=db; a", "p=db; a; c" + shared}, "p shop"},
		"unless several had left": {[]string{"p=db; a=web; b=web; d=web", "p=db; d=web", "p=db; c=web; d=web"}, "p c_web"},
		"unless several come":     {[]string{"p=db; a=web; b=web", "p=db; b=web", "p=db; b=web; c=web; d=web"}, "p c_web"},
		"unless it is back":       {[]string{"p=db; a=web", "p=db; a", "p=db; a; b=web", "p=db; a; b=web; c=web"}, "p c_web"},
		"unless it began afresh":  {[]string{"p=db; a=web", "p=db; a", "p=db; b" + shared, "p=db; b" + shared + "; c=web"}, "p c_web"},
		"unless it comes at home": {[]string{"p=db; a=web", "p=db; a", "p=db; a=web; c=web"}, "p c_web"},
	} {
		t.Run(name, func(t *testing.T) {
			s, declare := withConsumers(t)
			for _, nodes := range c.applies {
				declare(nodes)
				s.apply()
			}
			if got := s.Read("c/uses"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			s.settled()
		})
	}
}

func TestAConsumerThatMayBeEitherOfTwoRemovedOnesMustStateItsLogin(t *testing.T) {
	s, declare := withConsumers(t)
	declare("p=db; a=web; b=web")
	s.apply()
	declare("p=db; a; b")
	s.apply()
	declare("p=db; a; b; c=web")
	s.refuses("as a_web or b_web")
	declare("p=db; a; b; c={name: web, login: b_web}")
	s.apply()
	declare("p=db; a; b; c={name: web, login: b_web}; d=web")
	s.apply()
	if got := s.Read("d/uses"); got != "p a_web" {
		t.Errorf("got %q", got)
	}
}

func TestAConsumerOnEveryNodeTakesNoOtherNodesLogin(t *testing.T) {
	s, declare := withConsumers(t)
	s.Module("base", "dependencies: {web: '*'}")
	for _, nodes := range []string{"p=db; a", "p=db", "p=db; c"} {
		declare(nodes)
		s.Write("outfit.yaml", s.Read("outfit.yaml")+"every_node: [base]\n")
		s.apply()
	}
	if got := s.Read("c/uses"); got != "p c_web" {
		t.Errorf("got %q", got)
	}
}

// consumer returns a module with an image and some files. The first is /uses, and has its provider and login.
func (s site) consumer(image string, ids ...string) string {
	name, tag, _ := strings.Cut(image, ":")
	layout := imagetest.Layout(s.Path(name))
	layout.Tag(tag, layout.Image(runtime.GOARCH, v1.ImageConfig{}, imagetest.Gzip(imagetest.Tar(imagetest.Debian("lib 1")...))))
	body := "requires: [database]\nimages: {box: 'oci:../../" + image + "'}\ninstall:\n" +
		"  - {id: " + ids[0] + ", type: file, path: /uses, content: '${bound:database:from} ${bound:database:as}'}\n"
	for _, id := range ids[1:] {
		body += "  - {id: " + id + ", type: file, path: /" + id + ", content: x}\n"
	}
	return body
}

func TestAConsumerThatMayHaveBeenRenamedMustSayWhichDataItWants(t *testing.T) {
	const (
		replaces  = "shop takes the place of blog, which got database as a_blog"
		lookalike = "shop may be a/blog under a new name, which got database as a_blog"
	)
	for name, c := range map[string]struct {
		image   string
		between []string
		node    string
		says    string
	}{
		"with its folder":      {"blog:2", nil, "a", replaces},
		"and its image":        {"shop:1", nil, "a", replaces},
		"and moved":            {"blog:2", nil, "c", lookalike},
		"in two applies":       {"blog:2", []string{"p=db; a"}, "a", lookalike},
		"and moved, in two":    {"blog:2", []string{"p=db; a"}, "c", lookalike},
		"unrelated, later":     {"shop:1", []string{"p=db; a"}, "a", ""},
		"unrelated, elsewhere": {"shop:1", nil, "c", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s, declare := withConsumers(t)
			s.Module("blog", s.consumer("blog:1", "uses"))
			for _, nodes := range append([]string{"p=db; a=blog"}, c.between...) {
				declare(nodes)
				s.apply()
			}
			s.Remove("modules/blog")
			s.Module("shop", s.consumer(c.image, "uses"))
			declare("p=db; " + c.node + "=shop")
			want := "p " + c.node + "_shop"
			if c.says != "" {
				s.refuses(c.says)
				declare("p=db; " + c.node + "={name: shop, login: a_blog}")
				want = "p a_blog"
			}
			s.apply()
			if got := s.Read(c.node + "/uses"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAnotherProgramWithARemovedConsumersNameGetsNoneOfItsData(t *testing.T) {
	for name, c := range map[string]struct{ module, image, ids, node, fresh string }{
		"with another image":   {"blog", "wiki:1", "uses", "a", "a_blog_2"},
		"with other resources": {"blog", "blog:1", "x y", "c", "c_blog"},
		"of another module":    {"wiki", "blog:1", "uses", "c", "c_blog"},
	} {
		t.Run(name, func(t *testing.T) {
			s, declare := withConsumers(t)
			s.Module("blog", s.consumer("blog:1", "uses"))
			for _, nodes := range []string{"p=db; a=blog", "p=db; a"} {
				declare(nodes)
				s.apply()
			}
			s.Module(c.module, s.consumer(c.image, strings.Fields(c.ids)...))
			use := "p=db; " + c.node + "={name: blog, module: " + c.module
			declare(use + "}")
			s.refuses("blog looks like another program than a/blog, which got database as a_blog")
			s.refuses("login: " + c.fresh + "}")
			declare(use + ", login: " + c.fresh + "}")
			s.apply()
			declare(use + "}")
			s.settled()
			if got := s.Read(c.node + "/uses"); got != "p "+c.fresh {
				t.Errorf("got %q", got)
			}
		})
	}
}

// asFormat1 drops what 0.1.0 didn't store of removed consumers and of releases.
func (s site) asFormat1() {
	p := s.OpenBare(project.WithState).Project
	old := p.State.Clone()
	for name := range old.Nodes {
		old.Edit(name, func(node *state.Node) { node.Dormant = nil })
	}
	for id, release := range old.Releases {
		release.Clock = 0
		old.Releases[id] = release
	}
	imagetest.Check(p.WriteState(old))
}

func TestAConsumerThatTheFirstReleaseRemovedGetsItsLoginBack(t *testing.T) {
	const afresh = "p=db; b={name: web, login: b_web}"
	for name, c := range map[string]struct {
		before, after []string
		want          string
	}{
		"at once":                {[]string{"p=db; a=web", "p=db; a"}, []string{"p=db; c=web"}, "p a_web"},
		"one that it stated":     {[]string{"p=db; a={name: web, login: shop}", "p=db"}, []string{"p=db; c=web"}, "p shop"},
		"after other applies":    {[]string{"p=db; a=web", "p=db; a"}, []string{"p=db; q=db; a", "p=db; q=db; c=web"}, "p a_web"},
		"unless it began afresh": {[]string{"p=db; a=web", "p=db; a", afresh}, []string{afresh + "; c=web"}, "p c_web"},
		"or does so now":         {[]string{"p=db; a=web", "p=db; a"}, []string{afresh, afresh + "; c=web"}, "p c_web"},
	} {
		t.Run(name, func(t *testing.T) {
			s, declare := withConsumers(t)
			for i, nodes := range slices.Concat(c.before, c.after) {
				if i == len(c.before) {
					s.asFormat1()
				}
				declare(nodes)
				s.apply()
			}
			if got := s.Read("c/uses"); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
