package seal

import (
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"

	"filippo.io/age"

	"github.com/outfit/outfit/internal/node/resource"
)

const keysVersion = 1

// NodeKeys are a node's private keys. They are made there, and never leave it.
type NodeKeys struct {
	Public   resource.PublicKeys
	identity *age.X25519Identity
	stored   keysFile
}

// keysFile stores each key in the form that its program reads.
type keysFile struct {
	Version   int    `json:"keys"`
	Age       string `json:"age"`
	TLS       string `json:"tls"`
	WireGuard string `json:"wireguard"`
}

// NewNodeKeys returns the content of a file of new keys.
func NewNodeKeys() ([]byte, error) {
	identity, ageErr := age.GenerateX25519Identity()
	wireGuard, wireGuardErr := ecdh.X25519().GenerateKey(rand.Reader)
	_, tls, tlsErr := NewSigningKey()
	if err := errors.Join(ageErr, wireGuardErr, tlsErr); err != nil {
		return nil, err
	}
	return json.Marshal(keysFile{keysVersion, identity.String(), tls, base64.StdEncoding.EncodeToString(wireGuard.Bytes())})
}

// ParseNodeKeys reads what NewNodeKeys returned. Its errors never quote the keys.
func ParseNodeKeys(data []byte) (*NodeKeys, error) {
	k := &NodeKeys{}
	damaged := errors.New("it is damaged")
	if err := json.Unmarshal(data, &k.stored); k.stored.Version > keysVersion {
		return nil, fmt.Errorf("it has format %d, and this Outfit reads %d; upgrade Outfit", k.stored.Version, keysVersion)
	} else if err != nil {
		return nil, damaged
	}
	raw, _ := base64.StdEncoding.DecodeString(k.stored.WireGuard) // a failure leaves a key of the wrong length
	wireGuard, wireGuardErr := ecdh.X25519().NewPrivateKey(raw)
	tls, tlsErr := ParseSigningKey(k.stored.TLS)
	identity, ageErr := age.ParseX25519Identity(k.stored.Age)
	if errors.Join(wireGuardErr, tlsErr, ageErr) != nil {
		return nil, damaged
	}
	public, err := x509.MarshalPKIXPublicKey(tls.Public())
	k.identity = identity
	k.Public = resource.PublicKeys{Age: identity.Recipient().String(), TLS: public, WireGuard: wireGuard.PublicKey().Bytes()}
	return k, err
}

// Open returns a secret's plaintext, or the node's own private key if the secret asks for one.
func (k *NodeKeys) Open(s resource.Secret) (string, error) {
	private := map[resource.NodeKey]string{resource.TLSKey: k.stored.TLS, resource.WireGuardKey: k.stored.WireGuard}
	switch {
	case s.Key == "":
		return Open(s.Sealed, k.identity)
	case private[s.Key] == "" || s.Public != k.Public.Fingerprint(s.Key):
		return "", errors.New("the node has no such key")
	default:
		return private[s.Key], nil
	}
}

// NewSigningKey returns a key for certificates, and its PEM.
func NewSigningKey() (*ecdsa.PrivateKey, string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), err
}

// ParseSigningKey reads the PEM that NewSigningKey returned.
func ParseSigningKey(text string) (*ecdsa.PrivateKey, error) {
	if block, _ := pem.Decode([]byte(text)); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // nil on failure
		if key, ok := parsed.(*ecdsa.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, errors.New("the key is damaged")
}
