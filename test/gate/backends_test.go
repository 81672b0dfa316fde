//go:build !e2e

package gate

var backEnds = []backEnd{embedded, olareg}
