// Package leak recognises passwords, tokens and keys in configuration, by their names and
// their shapes. In doubt it says yes: a needless secret costs a command, and a missed one ends up in git.
package leak

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	wordPattern = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	// The first folder is in lower case, so that base64 which starts with a slash isn't taken for a path.
	pathPattern = regexp.MustCompile(`^(\.{0,2}|file://)/[a-z0-9_-]*[./][\w./-]+$`)

	secretWord = regexp.MustCompile(`PASSW|PASSPHRASE|SECRET|TOKEN$|CREDENTIAL|(PASS|PWD|KEY|KEYS)$|^(PW|SALT|PEPPER|PSK|PAT|MASTERAUTH)$`)
	// These name a secret only at the end, as in NEO4J_AUTH.
	secretEndings = strings.Fields(`AUTH AUTHORIZATION JWT WEBHOOK TOKENS`)
	// A name that ends in one of these says something about a secret, and doesn't hold it.
	aboutEndings = strings.Fields(`AGE ALGO ALGORITHM BITS COMMAND DAYS DIR DISABLED DOMAIN DURATION ENABLED ENDPOINT EXPIRATION
		EXPIRES EXPIRY FIELD FILE FILENAME FORMAT HEADER HOST HOURS ID IN INTERVAL ISSUER LENGTH LIFETIME LIMIT LOCATION METHOD MINUTES MODE NAME
		PATH PLUGIN POLICY PORT PREFIX PROVIDER ROUNDS SECONDS SIZE TIMEOUT TTL TYPE URI URL USER USERNAME VERSION`)
	harmlessWords  = strings.Fields(`PUBLIC PUB BYPASS MAX MIN`)
	harmlessValues = strings.Fields(`0 1 TRUE FALSE YES NO ON OFF NULL NONE`)

	keyExtensions = strings.Fields(`.key .p12 .pfx .jks .keystore .keytab .gpg .kdbx .secret .token .htpasswd .pgpass`)
	keyFiles      = strings.Fields(`id_rsa id_ecdsa id_ed25519 htpasswd`)
)

// IsSecret reports whether a variable, key or flag holds a secret. The value is empty if it isn't known.
func IsSecret(name, value string) bool {
	if slices.Contains(harmlessValues, strings.ToUpper(value)) || pathPattern.MatchString(value) || name == "PWD" || name == "OLDPWD" {
		return false
	}
	words := wordPattern.FindAllString(name, -1)
	for i, word := range words {
		if words[i] = strings.ToUpper(word); slices.Contains(harmlessWords, words[i]) {
			return false
		}
	}
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	if last == "URL" && slices.Contains(words, "WEBHOOK") {
		return true
	}
	return slices.Contains(secretEndings, last) || !slices.Contains(aboutEndings, last) && slices.ContainsFunc(words, secretWord.MatchString)
}

// IsSecretFile reports whether all of a file is a secret.
func IsSecretFile(name string, content []byte) bool {
	base, extension := path.Base(name), path.Ext(name)
	switch {
	case len(bytes.TrimSpace(content)) == 0:
		return false
	case privateKey.Match(content), slices.Contains(keyExtensions, extension), slices.Contains(keyFiles, base):
		return true
	default:
		return (extension == "" || extension == base || extension == ".txt") && IsSecret(strings.TrimSuffix(base, ".txt"), "")
	}
}
