package data

import (
	"strings"
	"testing"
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
