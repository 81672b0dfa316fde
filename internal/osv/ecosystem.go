package osv

import "strings"

// Key is a package as the database knows it. Records and installed packages meet here,
// however each spells its ecosystem and name.
type Key struct {
	// Ecosystem is in lower case, with its release if it has one.
	Ecosystem, Name string
}

// KeyOf returns the key of a package that a record or an image names.
func KeyOf(ecosystem, name string) Key { return Key{strings.ToLower(ecosystem), name} }

// Family returns an ecosystem without its release: Debian for Debian:12. It is also the
// name of the ecosystem's feed.
func Family(ecosystem string) string {
	family, _, _ := strings.Cut(ecosystem, ":")
	return family
}
