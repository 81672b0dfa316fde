// Package admin manages the keys that open escrowed secrets: the admins' public keys in a project, and
// this user's private keys.
package admin

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"

	"github.com/outfit/outfit/internal/base/atomicfile"
	"github.com/outfit/outfit/internal/secret/seal"
)

// KeyVariable names this user's private key file, in place of the usual one.
const KeyVariable = "OUTFIT_ADMIN_KEY"

// Seal returns a secret that each of some public keys can open.
func Seal(secret string, admins []string) (string, error) {
	var recipients []age.Recipient
	for _, key := range admins {
		parsed, err := recipientsOf(key)
		if err != nil {
			return "", err
		}
		recipients = append(recipients, parsed...)
	}
	return seal.To(secret, recipients...)
}

func recipientsOf(key string) ([]age.Recipient, error) {
	if strings.HasPrefix(key, "ssh-") {
		recipient, err := agessh.ParseRecipient(key)
		return []age.Recipient{recipient}, err
	}
	recipients, err := age.ParseRecipients(strings.NewReader(key))
	if err != nil {
		return nil, errors.New("this is not a whole age public key")
	}
	return recipients, nil
}

// OwnPath returns where this user's private key is, or would be made.
func OwnPath() (string, error) {
	if path := os.Getenv(KeyVariable); path != "" {
		if strings.Contains(path, "AGE-SECRET-KEY-") || strings.Contains(path, "PRIVATE KEY") {
			return "", fmt.Errorf("%s takes a file's path, and holds a key", KeyVariable)
		}
		return path, nil
	}
	folder, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for your admin key: %w; name one with %s", err, KeyVariable)
	}
	return filepath.Join(folder, "outfit", "admin.key"), nil
}

// Own returns this user's public key. It makes the pair if there is none, and reports that.
func Own() (public, path string, made bool, err error) {
	path, err = OwnPath()
	if err != nil {
		return "", "", false, err
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		made, err = create(path)
		if err != nil {
			return "", "", false, fmt.Errorf("making your admin key: %w", err)
		}
	}
	key, err := readKey(path, nil)
	if err == nil && key.public == "" {
		err = fmt.Errorf("%s doesn't tell its public key; list that under admins", path)
	}
	return key.public, path, made, err
}

// create never replaces a key, not even one that another run has just made.
func create(path string) (bool, error) {
	identity, err := age.GenerateX25519Identity()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return false, err
	}
	temp := fmt.Sprintf("%s.%d", path, os.Getpid())
	if err := atomicfile.WriteFile(temp, fmt.Appendf(nil,
		"# public key: %s\n%s\n", identity.Recipient(), identity), 0o600); err != nil {
		return false, err
	}
	linkErr := os.Link(temp, path)
	err = errors.Join(os.Remove(temp), atomicfile.SyncFolder(filepath.Dir(path)))
	if errors.Is(linkErr, fs.ErrExist) {
		return false, err
	}
	return true, errors.Join(linkErr, err)
}

func isSSHKey(data []byte) bool { return bytes.Contains(data, []byte("PRIVATE KEY-----")) }
