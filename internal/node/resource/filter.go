package resource

// FilterID is the id of a node's one Filter.
const FilterID = OwnModule + ".filter"

// FilterPath is where a node keeps its rule set, which it must be able to read early in a boot.
const FilterPath Path = "/etc/outfit/filter.nft"

// What a rule set and a node agree on.
const (
	FilterTable = "inet outfit"
	// NftablesUnit loads the machine's own rules.
	NftablesUnit UnitName = "nftables.service"
	// BridgePrefix starts the interface of each module's private network.
	BridgePrefix = "ofb-"
)

// Filter is Outfit's nftables table, loaded now and at boot.
type Filter struct {
	Rules string `json:"rules"`
	Guarded
}

// Script returns all that nft loads.
func (f *Filter) Script() string { return f.Rules + f.redirects() }

func (f *Filter) fingerprinted() Body { return &Filter{Rules: f.Rules} }

// Type returns "filter".
func (*Filter) Type() string { return "filter" }

func (*Filter) class() Class { return Installed }

func (*Filter) subject() string { return string(FilterPath) }

func (*Filter) path() (Path, bool) { return FilterPath, true }

func (f *Filter) text() (string, bool) { return f.Script(), true }

func (*Filter) textKeys() []string { return []string{"rules"} }
