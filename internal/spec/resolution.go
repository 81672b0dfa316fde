package spec

import (
	"github.com/outfit/outfit/internal/document"
	"github.com/outfit/outfit/internal/resolve"
)

const deepestChain = 100

// Resolution is how versions are chosen.
type Resolution struct {
	Strategy         Strategy         `json:"strategy"`
	ConflictStrategy ConflictStrategy `json:"conflict_strategy"`
	AllowPrerelease  bool             `json:"allow_prerelease"`
	PinVersions      bool             `json:"pin_versions"`
	MaxDepth         int              `json:"max_depth"`
}

// DefaultResolution returns that of a project that says nothing of it.
func DefaultResolution() Resolution {
	return Resolution{Strategy: Strategy(resolve.Latest), ConflictStrategy: ConflictStrategy(resolve.Stop), PinVersions: true, MaxDepth: 10}
}

// Validate checks the depth.
func (r *Resolution) Validate(n *document.Node, faults *document.Faults) {
	if r.MaxDepth < 1 || r.MaxDepth > deepestChain {
		faults.Addf(n.Where("max_depth"), "max_depth must be from 1 to %d", deepestChain)
		r.MaxDepth = deepestChain
	}
}

// Strategy is resolution.strategy.
type Strategy resolve.Strategy

// UnmarshalText validates the word.
func (s *Strategy) UnmarshalText(text []byte) error {
	return setOneOf(s, text, "strategy")
}

// Words returns the choices.
func (Strategy) Words() []string {
	return []string{string(resolve.Latest), string(resolve.Minimal), string(resolve.Strict)}
}

// ConflictStrategy is resolution.conflict_strategy.
type ConflictStrategy resolve.ConflictStrategy

// UnmarshalText validates the word.
func (s *ConflictStrategy) UnmarshalText(text []byte) error {
	return setOneOf(s, text, "conflict strategy")
}

// Words returns the choices.
func (ConflictStrategy) Words() []string {
	return []string{string(resolve.Stop), string(resolve.KeepLatest), string(resolve.KeepHighestPriority)}
}
