package detect

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

// keyShape is a form that only a private key or a token has. Its marks are texts of which it has one, and
// which are far quicker to look for.
type keyShape struct {
	marks   []string
	pattern *regexp.Regexp
}

var keyShapes = []keyShape{
	{[]string{"PRIVATE KEY"}, regexp.MustCompile(`BEGIN [A-Z0-9 ]*PRIVATE KEY`)},
	{[]string{"OpenVPN Static key"}, regexp.MustCompile(`BEGIN OpenVPN Static key`)},
	{[]string{"PuTTY-User-Key-File-"}, regexp.MustCompile(`Private-Lines: \d`)},
	{[]string{"AGE-SECRET-KEY-"}, regexp.MustCompile(`AGE-SECRET-KEY-[\w-]{16,}`)},
	// WireGuard's, a kubeconfig's, and a JSON Web Key.
	{[]string{"PrivateKey", "PresharedKey"}, regexp.MustCompile(`(?:Private|Preshared)Key\s*=\s*[\w+/]{43}=`)},
	{[]string{"client-key-data"}, regexp.MustCompile(`client-key-data"?:\s*"?[\w+/]{40,}`)},
	{[]string{`"kty"`}, regexp.MustCompile(`"[dk]"\s*:\s*"[\w-]{20,}"`)},
	{
		strings.Fields("ghp_ gho_ ghu_ ghs_ github_pat_ glpat- xoxb- xoxp- sk_live_ rk_live_ hvs."),
		regexp.MustCompile(`\b(?:gh[pous]_|github_pat_|glpat-|xox[bp]-|[sr]k_live_|hvs\.)[\w-]{20,}`),
	},
}

// HoldsKey reports whether a private key or a token is anywhere in a file.
func HoldsKey(content []byte) bool {
	return slices.ContainsFunc(keyShapes, func(shape keyShape) bool {
		marked := slices.ContainsFunc(shape.marks, func(mark string) bool { return bytes.Contains(content, []byte(mark)) })
		return marked && shape.pattern.Match(content)
	})
}

// IsKeyName reports whether a file's name says that it holds keys or passwords.
func IsKeyName(name string) bool {
	base := path.Base(name)
	if base == "authorized_keys" { // these are public, and a change to them should be seen
		return false
	}
	return base == ".env" || base == ".netrc" || isSecretName(name)
}
