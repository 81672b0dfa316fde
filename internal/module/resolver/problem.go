// Package resolver chooses one version of each module that a project needs, by PubGrub's
// method: it learns from each conflict, and explains a failure from what it learnt.
package resolver

import (
	"context"
	"fmt"

	"github.com/outfit/outfit/internal/base/version"
)

// Source answers questions about modules. Its methods are called concurrently, at most
// once for each argument, and sometimes about modules that turn out not to be needed. An
// error counts only if the answer was needed.
type Source interface {
	List(ctx context.Context, module string) (Listing, error)
	Describe(ctx context.Context, module string, v version.Version) (Release, error)
}

// Listing is the versions of a module that may be chosen.
type Listing struct {
	// Repository is empty if none has the module.
	Repository string
	Priority   int
	// Versions are distinct, and in any order.
	Versions []version.Version
	// Given means that the user has pointed at the one version, as with a folder or a
	// branch. It counts as named if it is a prerelease, and as exact under Strict.
	Given bool
}

// Release is what one version asks for.
type Release struct {
	Dependencies map[string]version.Constraint
	// Unusable says why it can't be chosen, as in "needs Outfit 2.0.0 or newer".
	Unusable string
}

// Strategy says which of the versions that fit is preferred.
type Strategy string

// The strategies.
const (
	Latest  Strategy = "latest"
	Minimal Strategy = "minimal"
	// Strict takes only versions that are pinned, or that some requirement gives exactly.
	Strict Strategy = "strict"
)

// ConflictStrategy says what happens when no set of versions fits.
type ConflictStrategy string

// The conflict strategies.
const (
	Stop ConflictStrategy = "error"
	// KeepLatest keeps the requirement that allows the highest version.
	KeepLatest ConflictStrategy = "latest"
	// KeepHighestPriority keeps that of the project, or else of the module from the
	// repository with the highest priority. A tie stops.
	KeepHighestPriority ConflictStrategy = "highest_priority"
)

// Problem is what is wanted.
type Problem struct {
	// Wanted are the project's own requirements.
	Wanted map[string]version.Constraint
	// Pins are the locked versions. Each stays if it can.
	Pins map[string]version.Version
	// Update names the modules that leave their pins for the best version that they can have.
	Update []string
	// Overruled are those that the lock records. Each stands for as long as both of its
	// requirements do.
	Overruled []Overrule

	Strategy         Strategy
	ConflictStrategy ConflictStrategy
	AllowPrerelease  bool
	// MaxDepth is the longest chain of modules. One that the project wants is at depth 1.
	MaxDepth int
}

// Requirement is a constraint, and who made it.
type Requirement struct {
	// By and Version are zero for the project.
	By         string             `json:"by,omitempty"`
	Constraint version.Constraint `json:"constraint"`
	Version    version.Version    `json:"version,omitzero"`
}

// Author returns "the project", or a module and its version.
func (r Requirement) Author() string {
	if r.By == "" {
		return "the project"
	}
	return r.By + " " + r.Version.String()
}

// Overrule is a requirement on a module that a conflict strategy set aside for another.
type Overrule struct {
	Dropped Requirement `json:"dropped"`
	Kept    Requirement `json:"kept"`
	Module  string      `json:"module"`
}

func (o Overrule) String() string {
	return fmt.Sprintf("%s needs %s %s, which is set aside because %s needs %s",
		o.Dropped.Author(), o.Module, o.Dropped.Constraint, o.Kept.Author(), o.Kept.Constraint)
}

// Solution is a version for each module that the project reaches, and no other.
type Solution struct {
	Versions map[string]version.Version
	// Overruled has each requirement that Versions doesn't meet, sorted.
	Overruled []Overrule
}
