package tpm

import (
	"encoding/hex"
	"testing"

	"github.com/google/go-tpm/tpm2"
)

// A TPM derives the key from these bytes, so with any others no enrolled node would be recognised.
func TestTheKeysTemplateKeepsItsBytes(t *testing.T) {
	const want = "0023" + // ECC
		"000b" + // named by SHA-256
		"00050472" + // fixedTPM, fixedParent, sensitiveDataOrigin, userWithAuth, noDA, restricted and sign
		"0000" + // no policy
		"0010" + // no cipher
		"0018000b" + // ECDSA with SHA-256
		"0003" + // P-256
		"0010" + // no KDF
		"00066f7574666974" + "0000" // the point: "outfit", and nothing
	if got := hex.EncodeToString(tpm2.Marshal(keyTemplate())); got != want {
		t.Errorf("the template has changed, which would unenrol every node:\n got %s\nwant %s", got, want)
	}
}
