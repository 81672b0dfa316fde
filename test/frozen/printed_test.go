package frozen

import (
	"strconv"
	"strings"
	"testing"

	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// command is a line of printed/commands.txt: a name, an exit code, a project and arguments.
type command struct {
	document, project string
	code              int
	args              []string
}

// commands are to be run in their order, as some change the site.
func (s *site) commands() (all []command) {
	for line := range strings.Lines(s.read("printed/commands.txt")) {
		fields := strings.Fields(line)
		all = append(all, command{"printed/" + fields[0] + ".json", fields[2], imagetest.Must(strconv.Atoi(fields[1])), append(fields[3:], "--json")})
	}
	return all
}

func TestEachCommandStillPrintsEveryKeyAndExitsAsItDid(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		for _, c := range s.commands() {
			s.keepsKeys(c.document, s.outfit(c.project, c.args...).Exits(c.code).Stdout)
		}
	})
}

// A resource may not even gain a key, since a node restarts one whose JSON has changed.
func TestAProjectStillRendersItsDeclarations(t *testing.T) {
	eachVersion(t, func(_ *testing.T, s *site) {
		for node, project := range map[string]string{"web": "shop", "core": "every-key"} {
			frozen, rendered := "declarations/"+node+".json", s.outfit(project, "render", node, "--locked", "--show-private").Exits(0).Stdout
			s.keepsValues(frozen, rendered)
			same[struct{ Resources []exactly }](s, frozen, rendered)
		}
	})
}
