// Package seal mints secrets, seals and opens them with age, and makes a node's keys.
package seal

import (
	"crypto/rand"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
)

const (
	alphabet     = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	secretLength = 32
)

// Mint returns 32 random letters and digits.
func Mint() string {
	secret := make([]byte, 0, secretLength)
	random := make([]byte, 1)
	for len(secret) < secretLength {
		_, _ = rand.Read(random) // it never fails
		// The few values past the alphabet are thrown away, so that no letter is likelier.
		if choice := int(random[0] % 64); choice < len(alphabet) {
			secret = append(secret, alphabet[choice])
		}
	}
	return string(secret)
}

// To returns an armored age file that each recipient can open.
func To(secret string, recipients ...age.Recipient) (string, error) {
	var sealed strings.Builder
	armored := armor.NewWriter(&sealed)
	sealing, err := age.Encrypt(armored, recipients...)
	if err == nil {
		_, err = io.WriteString(sealing, secret)
	}
	if err == nil {
		err = sealing.Close()
	}
	if err == nil {
		err = armored.Close()
	}
	return sealed.String(), err
}

// ToNodes is To, for the keys that nodes were enrolled with.
func ToNodes(secret string, keys ...string) (string, error) {
	var recipients []age.Recipient
	for _, key := range keys {
		recipient, err := age.ParseX25519Recipient(key)
		if err != nil {
			return "", err
		}
		recipients = append(recipients, recipient)
	}
	return To(secret, recipients...)
}

// Open returns what To was given.
func Open(sealed string, identities ...age.Identity) (string, error) {
	opened, err := age.Decrypt(armor.NewReader(strings.NewReader(sealed)), identities...)
	if err != nil {
		return "", err
	}
	secret, err := io.ReadAll(opened)
	return string(secret), err
}
