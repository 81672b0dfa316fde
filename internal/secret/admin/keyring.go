package admin

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/text"
	"github.com/outfit/outfit/internal/secret/seal"
)

// Keyring is this user's private keys, read when they are first needed.
type Keyring struct {
	// Passphrase asks for an SSH key's passphrase. It is nil if there is no terminal.
	Passphrase func(path string) ([]byte, error)

	keys map[string]privateKey
}

type privateKey struct {
	public     string
	identities []age.Identity
}

// Open opens a secret that was sealed to some admins, with this user's own key or one in ~/.ssh.
func (k *Keyring) Open(sealed string, admins []string) (string, error) {
	own, err := OwnPath()
	errs := []error{err}
	for _, path := range append([]string{own}, sshKeysOf(admins)...) {
		key, err := k.read(path)
		if err == nil {
			var secret string
			secret, err = seal.Open(sealed, key.identities...)
			if err == nil {
				return secret, nil
			}
		}
		if _, isOthers := errors.AsType[*age.NoIdentityMatchError](err); !isOthers && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return "", err
	}
	return "", fault.WithHint(fmt.Errorf("it is sealed to %s, and no key in %s or ~/.ssh opens it", text.Some(admins), own),
		"have one of those admins run this, or name the private key's file with "+KeyVariable)
}

func (k *Keyring) read(path string) (key privateKey, err error) {
	if key, known := k.keys[path]; known {
		return key, nil
	}
	key, err = readKey(path, k.Passphrase)
	if err == nil {
		if k.keys == nil {
			k.keys = map[string]privateKey{}
		}
		k.keys[path] = key
	}
	return key, err
}

// sshKeysOf returns the private keys in ~/.ssh that may be an admin's. No other is read.
func sshKeysOf(admins []string) (paths []string) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil
	}
	folder := filepath.Join(home, ".ssh")
	entries, _ := os.ReadDir(folder) // a user needn't have one
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if mayBeAdmins(path, admins) {
			paths = append(paths, path)
		}
	}
	return paths
}

// mayBeAdmins goes by the key's .pub file. With none, it goes by the algorithm in a name such as id_ed25519.
func mayBeAdmins(path string, admins []string) bool {
	if public, err := os.ReadFile(path + ".pub"); err == nil {
		return slices.ContainsFunc(admins, func(key string) bool { return strings.HasPrefix(string(public), key) })
	}
	algorithm, named := strings.CutPrefix(filepath.Base(path), "id_")
	return named && slices.ContainsFunc(admins, func(key string) bool { return strings.HasPrefix(key, "ssh-"+algorithm+" ") })
}

func readKey(path string, passphrase func(path string) ([]byte, error)) (key privateKey, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return key, err
	}
	if isSSHKey(data) {
		key, err = parseSSHKey(path, data, passphrase)
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
		return key, err
	}
	key.identities, err = age.ParseIdentities(bytes.NewReader(data))
	if err != nil {
		return key, fmt.Errorf("%s holds neither an age key nor an SSH key", path) // the cause may quote it
	}
	if identity, ok := key.identities[0].(*age.X25519Identity); ok {
		key.public = identity.Recipient().String()
	}
	return key, nil
}

func parseSSHKey(path string, data []byte, passphrase func(path string) ([]byte, error)) (privateKey, error) {
	var identity age.Identity
	var public ssh.PublicKey
	signer, err := ssh.ParsePrivateKey(data)
	if locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err); isLocked && locked.PublicKey != nil {
		public = locked.PublicKey
		identity, err = agessh.NewEncryptedSSHIdentity(public, data, func() ([]byte, error) {
			if passphrase == nil {
				return nil, fmt.Errorf("%s has a passphrase, and there is no terminal to ask on", path)
			}
			return passphrase(path)
		})
	} else if err == nil {
		public = signer.PublicKey()
		identity, err = agessh.ParseIdentity(data)
	}
	if err != nil {
		return privateKey{}, err
	}
	return privateKey{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), []age.Identity{identity}}, nil
}
