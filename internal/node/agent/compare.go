package agent

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/host"
	"github.com/outfit/outfit/internal/node/journal"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

const largestDiffed = 256 << 10

// wanted is what a path should hold. A nil mode, or an owner of -1, is not compared.
type wanted struct {
	kind   host.Kind
	mode   *resource.Mode
	owner  host.Owner
	digest digest.Digest
	target string
	// shown is set for a file with secrets: what Outfit last wrote there, before they were filled in.
	shown *string
}

func wantedOf(placed journal.Placed) wanted {
	want := wanted{kind: placed.Kind, owner: host.Unchanged, digest: placed.Digest, target: placed.Target}
	if placed.Kind == host.File {
		want.mode = &placed.Mode
	}
	return want
}

// compare says how p differs from what is wanted there. lastWritten is the content that
// Outfit last gave a file at p, if it did.
func (n *node) compare(p resource.Path, want wanted, lastWritten digest.Digest) (plan.Observation, error) {
	found, err := n.lookAs(p, want.kind == host.Folder)
	switch {
	case err != nil && n.aboutToBeFreed(p, want.kind == host.Folder, found):
		return plan.Observation{Differences: []string{"something else is in its place"}}, nil
	case err != nil:
		return plan.Observation{}, err
	case found.Kind == host.Nothing:
		return plan.Observation{Differences: []string{"it is missing"}}, nil
	case found.Kind != want.kind:
		return plan.Observation{Exists: true, Differences: []string{fmt.Sprintf("it is a %s, not a %s", found.Kind, want.kind)}}, nil
	}
	observation := plan.Observation{Exists: true, Differences: attributeDifferences(found, want)}
	if want.kind == host.File {
		err = n.compareContent(p, found, want, lastWritten, &observation)
	}
	return observation, err
}

// aboutToBeFreed reports whether what is in the way is Outfit's own, from a resource of
// another type that the same apply will remove first.
func (n *node) aboutToBeFreed(p resource.Path, folder bool, found host.Found) bool {
	if claim := n.record.Claims[p]; claim != nil {
		return claim.Folder != folder && n.madeAllOf(p)
	}
	for parent := p.Parent(); parent != "/" && found.Kind == ""; parent = parent.Parent() {
		if claim := n.record.Claims[parent]; claim != nil && !claim.Folder {
			now, err := n.host.Look(parent)
			return err == nil && now.Kind == host.File && claim.Before.Kind == host.Nothing
		}
	}
	return false
}

// madeAllOf reports whether p, and all that is in it, would go with Outfit's resources.
func (n *node) madeAllOf(p resource.Path) bool {
	claim := n.record.Claims[p]
	if claim == nil || claim.Before.Kind != host.Nothing {
		return false
	}
	if !claim.Folder {
		return true
	}
	names, err := n.host.List(p)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !n.madeAllOf(p + "/" + resource.Path(name)) })
}

func attributeDifferences(found host.Found, want wanted) []string {
	var differences []string
	differs := func(what, have, should string) {
		if have != should {
			differences = append(differences, fmt.Sprintf("its %s is %s, not %s", what, have, should))
		}
	}
	differs("target", found.Target, want.target)
	if want.mode != nil {
		differs("mode", found.Mode.String(), want.mode.String())
	}
	if want.owner.UID >= 0 {
		differs("owner", fmt.Sprint(found.UID), fmt.Sprint(want.owner.UID))
	}
	if want.owner.GID >= 0 {
		differs("group", fmt.Sprint(found.GID), fmt.Sprint(want.owner.GID))
	}
	return differences
}

// compareContent offers a file's text for a diff only if everyone on the node may read
// it, or it is just what Outfit wrote. Plans end up in CI logs.
func (n *node) compareContent(p resource.Path, found host.Found, want wanted, lastWritten digest.Digest, observation *plan.Observation) error {
	var start bytes.Buffer
	var have digest.Digest
	err := n.host.Read(p, func(content io.Reader) (err error) {
		have, err = digest.FromReader(io.MultiReader(io.TeeReader(io.LimitReader(content, largestDiffed+1), &start), content))
		return err
	})
	difference := "its content differs"
	switch {
	case err != nil || have == want.digest:
		return err
	case have != lastWritten && (want.shown != nil || !n.isPublic(p, found)):
		difference += " (not shown, as the file is private)"
	case want.shown != nil:
		observation.Text = new(*want.shown)
	case start.Len() <= largestDiffed && utf8.Valid(start.Bytes()) && !bytes.ContainsRune(start.Bytes(), 0):
		observation.Text = new(start.String())
	}
	observation.Differences = append(observation.Differences, difference)
	return nil
}

func (n *node) isPublic(p resource.Path, found host.Found) bool {
	for parent := p.Parent(); parent != "/"; parent = parent.Parent() {
		if folder, err := n.host.LookThrough(parent); err != nil || folder.Mode&0o001 == 0 {
			return false
		}
	}
	return found.Mode&0o004 != 0
}
