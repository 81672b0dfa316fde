package handlers

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/node/machine"
	"github.com/outfit/outfit/internal/node/plan"
	"github.com/outfit/outfit/internal/node/resource"
)

const largestDiffed = 256 << 10

// wanted is what a path should hold. A nil mode, or an owner of -1, is not compared.
type wanted struct {
	kind   machine.Kind
	mode   *resource.Mode
	owner  machine.Owner
	digest digest.Digest
	target string
	// lastWritten is the content that Outfit last gave the file, if it did.
	lastWritten digest.Digest
	// unfilled is set for a file with secrets: what Outfit last wrote there, before they were filled in.
	unfilled *string
}

func wantedOf(placed machine.Placed) wanted {
	want := wanted{kind: placed.Kind, owner: machine.Unchanged, digest: placed.Digest, target: placed.Target}
	if placed.Kind == machine.File {
		want.mode = &placed.Mode
	}
	return want
}

// compare says how p differs from what is wanted there.
func compare(node machine.Reader, p resource.Path, want wanted) (plan.Observation, error) {
	folder := want.kind == machine.Folder
	found, err := machine.LookFor(node, p, folder)
	switch {
	case err != nil && node.WillBeFreed(p, folder, found):
		return plan.Observation{Differences: []string{"something else is in its place"}}, nil
	case err != nil:
		return plan.Observation{}, err
	case found.Kind == machine.Nothing:
		return plan.Observation{Differences: []string{"it is missing"}}, nil
	case found.Kind != want.kind:
		difference := fmt.Sprintf("it is a %s, not a %s", found.Kind, want.kind)
		return plan.Observation{Exists: true, Differences: []string{difference}}, nil
	}
	observation := plan.Observation{Exists: true, Differences: attributeDifferences(found, want)}
	if want.kind == machine.File {
		err = compareContent(node, p, found, want, &observation)
	}
	return observation, err
}

// compareOwned is compare for a resource that names its owner. An account that doesn't
// exist is no obstacle, since an earlier step may make it.
func compareOwned(node machine.Reader, p resource.Path, want wanted, stated resource.Ownership) (plan.Observation, error) {
	owner, lookupErr := node.LookupOwner(stated, want.owner)
	want.owner = owner
	if lookupErr != nil {
		want.owner = machine.Unchanged
	}
	observation, err := compare(node, p, want)
	if lookupErr != nil {
		observation.Differences = append(observation.Differences, lookupErr.Error())
	}
	return observation, err
}

func attributeDifferences(found machine.Found, want wanted) []string {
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
func compareContent(node machine.Reader, p resource.Path, found machine.Found, want wanted, observation *plan.Observation) error {
	var start bytes.Buffer
	var have digest.Digest
	err := node.Read(p, func(content io.Reader) (err error) {
		head := io.TeeReader(io.LimitReader(content, largestDiffed+1), &start)
		have, err = digest.FromReader(io.MultiReader(head, content))
		return err
	})
	if err != nil || have == want.digest {
		return err
	}
	difference := "its content differs"
	switch {
	case have != want.lastWritten && (want.unfilled != nil || !isPublic(node, p, found)):
		difference += " (not shown, as the file is private)"
	case want.unfilled != nil:
		observation.Text = new(*want.unfilled)
	case start.Len() <= largestDiffed && utf8.Valid(start.Bytes()) && !bytes.ContainsRune(start.Bytes(), 0):
		observation.Text = new(start.String())
	}
	observation.Differences = append(observation.Differences, difference)
	return nil
}

func isPublic(node machine.Reader, p resource.Path, found machine.Found) bool {
	for parent := p.Parent(); parent != "/"; parent = parent.Parent() {
		if folder, err := node.StatFolder(parent); err != nil || folder.Mode&0o001 == 0 {
			return false
		}
	}
	return found.Mode&0o004 != 0
}

// atPath names the path in each difference, for a resource that has several.
func atPath(p resource.Path, differences []string) []string {
	var named []string
	for _, difference := range differences {
		named = append(named, fmt.Sprintf("%s: %s", p, difference))
	}
	return named
}

func readText(node machine.Reader, p resource.Path) (string, error) {
	var content strings.Builder
	err := node.Read(p, func(r io.Reader) error {
		_, err := io.Copy(&content, r)
		return err
	})
	return content.String(), err
}
