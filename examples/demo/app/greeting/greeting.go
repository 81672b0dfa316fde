// Package greeting stands in for a dependency that has an advisory against it.
package greeting

// For returns a greeting.
func For(audience string) string { return "Hello, " + audience + ", from an admitted image" }
