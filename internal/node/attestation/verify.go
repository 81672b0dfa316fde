package attestation

import (
	"bytes"
	"crypto"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/google/go-attestation/attest"

	"github.com/outfit/outfit/internal/node/resource"
)

// ErrOtherKey means that a quote isn't the enrolled TPM's.
var ErrOtherKey = errors.New("its quote is by another TPM's key than the enrolled one")

// Reading is one register against its measurement.
type Reading struct {
	Register Register `json:"register"`
	Expected Value    `json:"expected,omitempty"`
	Actual   Value    `json:"actual"`
	WarnOnly bool     `json:"warn_only"`
}

// Matches reports whether the register holds what it should.
func (r Reading) Matches() bool { return r.Expected == r.Actual }

func (r Reading) String() string {
	return fmt.Sprintf("register %d holds %s, not %s", r.Register, r.Actual, r.Expected)
}

// Read returns each of the configuration's registers, if the quote is by the key, over the nonce, and covers them all.
func (c Config) Read(quote resource.Quote, key, nonce []byte) (readings []Reading, _ error) {
	if !bytes.Equal(quote.Key, key) {
		return nil, ErrOtherKey
	}
	public, err := attest.ParseAKPublic(key)
	if err != nil {
		return nil, fmt.Errorf("its TPM's key can't be read: %w", err)
	}
	var registers []attest.PCR
	for _, register := range c.Registers() {
		value := quote.Values[register]
		measurement := c.Measurements[Register(register)]
		if len(value) != crypto.SHA256.Size() { // or bytes could be moved from one register to the next
			return nil, fmt.Errorf("its quote lacks register %d", register)
		}
		registers = append(registers, attest.PCR{Index: int(register), Digest: value, DigestAlg: crypto.SHA256})
		readings = append(readings, Reading{
			Register: Register(register),
			Expected: measurement.Expected,
			Actual:   Value(hex.EncodeToString(value)),
			WarnOnly: measurement.WarnOnly,
		})
	}
	if err := public.VerifyAll([]attest.Quote{{Quote: quote.Attested, Signature: quote.Signature}}, registers, nonce); err != nil {
		return nil, fmt.Errorf("its quote isn't a fresh one of these registers: %w", err)
	}
	return readings, nil
}
