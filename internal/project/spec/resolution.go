package spec

import (
	"github.com/outfit/outfit/internal/base/yamldoc"
	"github.com/outfit/outfit/internal/module/resolver"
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

// DefaultResolution returns the settings of a project with no `resolution` block.
func DefaultResolution() Resolution {
	return Resolution{Strategy: Strategy(resolver.Latest), ConflictStrategy: ConflictStrategy(resolver.Stop), PinVersions: true, MaxDepth: 10}
}

// Validate checks the depth.
func (r *Resolution) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	if r.MaxDepth < 1 || r.MaxDepth > deepestChain {
		faults.Addf(n.Where("max_depth"), "max_depth must be from 1 to %d", deepestChain)
		r.MaxDepth = deepestChain
	}
}

// Strategy is resolution.strategy.
type Strategy resolver.Strategy

// UnmarshalText validates the word.
func (s *Strategy) UnmarshalText(text []byte) error {
	return setOneOf(s, text, "strategy")
}

// Words returns the choices.
func (Strategy) Words() []string {
	return []string{string(resolver.Latest), string(resolver.Minimal), string(resolver.Strict)}
}

// ConflictStrategy is resolution.conflict_strategy.
type ConflictStrategy resolver.ConflictStrategy

// UnmarshalText validates the word.
func (s *ConflictStrategy) UnmarshalText(text []byte) error {
	return setOneOf(s, text, "conflict strategy")
}

// Words returns the choices.
func (ConflictStrategy) Words() []string {
	return []string{string(resolver.Stop), string(resolver.KeepLatest), string(resolver.KeepHighestPriority)}
}
