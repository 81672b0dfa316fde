package cosign

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

const minimumRSABits = 2048

// Key is a public key. The zero Key verifies nothing.
type Key struct{ public crypto.PublicKey }

// ParseKey reads one ECDSA, RSA or Ed25519 public key in PEM form.
func ParseKey(text []byte) (Key, error) {
	block, rest := pem.Decode(text)
	switch {
	case block == nil:
		return Key{}, errors.New("it is not a key in PEM form; use the cosign.pub that `cosign generate-key-pair` writes")
	case strings.Contains(block.Type, "PRIVATE KEY"):
		return Key{}, errors.New("it is a private key; keep that secret, and use what `cosign public-key --key FILE` prints")
	case bytes.Contains(rest, []byte("-----BEGIN")):
		return Key{}, errors.New("it holds more than one PEM block; give each public key a file of its own")
	}
	public, err := parseBlock(block)
	if err != nil {
		return Key{}, fmt.Errorf("%w; use an ECDSA, RSA or Ed25519 public key, such as cosign.pub", err)
	}
	return Key{public}, nil
}

func parseBlock(block *pem.Block) (public crypto.PublicKey, err error) {
	switch block.Type {
	case "PUBLIC KEY":
		public, err = x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		public, err = x509.ParsePKCS1PublicKey(block.Bytes)
	default:
		return nil, fmt.Errorf("it holds a %q", block.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("the key in it can't be read: %w", err)
	}
	switch public := public.(type) {
	case *ecdsa.PublicKey, ed25519.PublicKey:
	case *rsa.PublicKey:
		if bits := public.N.BitLen(); bits < minimumRSABits {
			return nil, fmt.Errorf("its RSA key has %d bits, and at least %d are needed", bits, minimumRSABits)
		}
	default:
		return nil, errors.New("its kind of key is not one that cosign signs with")
	}
	return public, nil
}

// signed reports whether k made signature over message. Cosign's versions differ in the
// hash that they use with the larger curves, and in whether they hash before Ed25519.
func (k Key) signed(message, signature []byte) bool {
	sum256 := sha256.Sum256(message)
	sum384 := sha512.Sum384(message)
	sum512 := sha512.Sum512(message)
	switch public := k.public.(type) {
	case *ecdsa.PublicKey:
		bits := public.Params().BitSize
		return ecdsa.VerifyASN1(public, sum256[:], signature) ||
			bits == 384 && ecdsa.VerifyASN1(public, sum384[:], signature) ||
			bits == 521 && ecdsa.VerifyASN1(public, sum512[:], signature)
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(public, crypto.SHA256, sum256[:], signature) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(public, message, signature) ||
			ed25519.VerifyWithOptions(public, sum512[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	default:
		return false
	}
}
