// Package detect recognises passwords, tokens and keys in configuration, by their names and
// their shapes. In doubt it says yes: a needless secret costs a command, and a missed one ends up in git.
package detect

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

const keyKinds = `ACCESS|ACCOUNT|ADMIN|API|APP|AUTH|CLIENT|CRYPT|ENCRYPTION|LICEN[CS]E|MASTER|PRESHARED|PRIV|PRIVATE|SECRET|SERVICE|SESSION|SIGNING`

var (
	wordPattern = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	// The first folder is in lower case, so that base64 which starts with a slash isn't taken for a path.
	pathPattern = regexp.MustCompile(`^(\.\.?/[\w./-]*|(file://)?/[a-z0-9_-]*[./][\w./-]+)$`)

	// A password is secret in any name. A key or a token isn't always: it may be public, or a count.
	passwordWord = regexp.MustCompile(`PASSW|PASSPHRASE|SECRET|CREDENTIAL|(PASS|PWD)$|^(PW|SALT|PEPPER|PSK|MASTERAUTH)$`)
	keyWord      = regexp.MustCompile(`TOKEN$|^PAT$|^(` + keyKinds + `)?KEYS?$`)
	kindOfKey    = regexp.MustCompile(`(` + keyKinds + `)KEYS?$`)
	// These name a secret only at the end, as in NEO4J_AUTH.
	secretEndings = strings.Fields(`AUTH AUTHORIZATION COOKIE JWT WEBHOOK TOKENS`)
	// A name that ends in one of these says something about a secret, and doesn't hold it.
	aboutEndings = strings.Fields(`AGE ALGO ALGORITHM BITS COMMAND CPUS DATA DAYS DIR DISABLED DOMAIN DURATION ENABLED ENDPOINT EXPIRATION EXPIRES
		EXPIRY FIELD FILE FILENAME FORMAT HEADER HOST HOURS ID IMAGE IN INTERVAL ISSUER LENGTH LIFESPAN LIFETIME LIMIT LOCATION MEM MEMORY METHOD
		MINUTES MODE NAME PATH PLUGIN POLICY PORT PREFIX PROVIDER REPLICAS ROUNDS SECONDS SIZE TAG TIMEOUT TTL TYPE URI URL USER USERNAME VERSION VOLUME`)
	harmlessWords  = strings.Fields(`CACHE MAX MIN PARTITION PRIMARY PUB PUBLIC PUBLISHABLE ROUTING SORT`)
	harmlessValues = strings.Fields(`0 1 TRUE FALSE YES NO ON OFF NULL NONE`)

	keyExtensions = strings.Fields(`.key .p12 .pfx .jks .keystore .keytab .gpg .kdbx .secret .token .htpasswd .pgpass`)
	keyFiles      = strings.Fields(`id_rsa id_ecdsa id_ed25519 htpasswd`)
)

func wordsOf(name string) (words []string) {
	for _, word := range wordPattern.FindAllString(name, -1) {
		word = strings.ToUpper(word)
		if word != "BYPASS" && word != "COMPASS" {
			words = append(words, word)
		}
	}
	return words
}

// IsSecret reports whether a variable or a flag holds a secret. The value is empty if it isn't known.
func IsSecret(name, value string) bool {
	words := wordsOf(name)
	if len(words) == 0 || slices.Contains(harmlessValues, strings.ToUpper(value)) || pathPattern.MatchString(value) ||
		name == "PWD" || name == "OLDPWD" {
		return false
	}
	switch last := words[len(words)-1]; {
	case last == "URL" && slices.Contains(words, "WEBHOOK"):
		return true
	case slices.Contains(aboutEndings, last):
		return false
	case slices.ContainsFunc(words, passwordWord.MatchString):
		return true
	case slices.ContainsFunc(words, func(word string) bool { return slices.Contains(harmlessWords, word) }):
		return false
	default:
		return slices.Contains(secretEndings, last) || slices.ContainsFunc(words, keyWord.MatchString)
	}
}

// namesSecret is IsSecret for a name inside a text, where "key" and "token" seldom mean a secret.
func namesSecret(name, value string) bool {
	if !IsSecret(name, value) {
		return false
	} else if name == strings.ToUpper(name) {
		return name != "KEY"
	}
	words := wordsOf(name)
	if last := words[len(words)-1]; !strings.HasPrefix(last, "KEY") {
		return passwordWord.MatchString(last) || keyWord.MatchString(last) ||
			slices.Contains([]string{"AUTHORIZATION", "BASE", "HASH", "TOKENS", "URL"}, last)
	}
	return kindOfKey.MatchString(strings.Join(words, ""))
}

// IsSecretFile reports whether all of a file is a secret.
func IsSecretFile(name string, content []byte) bool {
	return len(bytes.TrimSpace(content)) > 0 && (privateKey.Match(content) || isSecretName(name))
}

func isSecretName(name string) bool {
	base := path.Base(name)
	extension := path.Ext(name)
	if slices.Contains(keyExtensions, extension) || slices.Contains(keyFiles, base) {
		return true
	}
	return (extension == "" || extension == base || extension == ".txt") && IsSecret(strings.TrimSuffix(base, ".txt"), "")
}
