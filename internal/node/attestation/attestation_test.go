package attestation

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-tpm/tpm2"

	"github.com/outfit/outfit/internal/node/resource"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestAFileThatWouldPassAnyMachineOrHideARegisterIsRefused(t *testing.T) {
	value := strings.Repeat("Ab", 32)
	for measurements, want := range map[string]string{
		`"4": {"expected": "` + value + `", "warnOnly": true}`: "no register is enforced",
		`"04": {"expected": "` + value + `"}`:                  "not a register",
		`"24": {"expected": "` + value + `"}`:                  "not a register",
		`"4": {"expected": "abcd"}`:                            "64 hex digits",
	} {
		_, err := Parse("file", []byte(`{"measurements": {`+measurements+`}}`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", measurements, err)
		}
	}
	config := imagetest.Must(Parse("file", []byte(`{"measurements": {"4": {"expected": "`+value+`"}}}`)))
	if again := imagetest.Must(Parse("file", config.Encode())); again.Measurements[4].Expected != Value(strings.ToLower(value)) {
		t.Errorf("got %+v", again)
	}
}

// quoteOf signs registers 4 and 7 with a new key, as a TPM would.
func quoteOf(nonce, four, seven []byte) resource.Quote {
	key := imagetest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	point := imagetest.Must(key.PublicKey.Bytes())[1:]
	scheme := tpm2.NewTPMUAsymScheme(tpm2.TPMAlgECDSA, &tpm2.TPMSSigSchemeECDSA{HashAlg: tpm2.TPMAlgSHA256})
	public := tpm2.TPMTPublic{
		Type:    tpm2.TPMAlgECC,
		NameAlg: tpm2.TPMAlgSHA256,
		Parameters: tpm2.NewTPMUPublicParms(tpm2.TPMAlgECC, &tpm2.TPMSECCParms{
			Scheme:  tpm2.TPMTECCScheme{Scheme: tpm2.TPMAlgECDSA, Details: scheme},
			CurveID: tpm2.TPMECCNistP256,
		}),
		Unique: tpm2.NewTPMUPublicID(tpm2.TPMAlgECC, &tpm2.TPMSECCPoint{
			X: tpm2.TPM2BECCParameter{Buffer: point[:32]},
			Y: tpm2.TPM2BECCParameter{Buffer: point[32:]},
		}),
	}
	values := sha256.Sum256(slices.Concat(four, seven))
	selection := tpm2.TPMSPCRSelection{Hash: tpm2.TPMAlgSHA256, PCRSelect: tpm2.PCClientCompatible.PCRs(4, 7)}
	attested := tpm2.Marshal(tpm2.TPMSAttest{
		Magic:     tpm2.TPMGeneratedValue,
		Type:      tpm2.TPMSTAttestQuote,
		ExtraData: tpm2.TPM2BData{Buffer: nonce},
		Attested: tpm2.NewTPMUAttest(tpm2.TPMSTAttestQuote, &tpm2.TPMSQuoteInfo{
			PCRSelect: tpm2.TPMLPCRSelection{PCRSelections: []tpm2.TPMSPCRSelection{selection}},
			PCRDigest: tpm2.TPM2BDigest{Buffer: values[:]},
		}),
	})
	hash := sha256.Sum256(attested)
	r, s, err := ecdsa.Sign(rand.Reader, key, hash[:])
	imagetest.Check(err)
	signature := tpm2.TPMTSignature{
		SigAlg: tpm2.TPMAlgECDSA,
		Signature: tpm2.NewTPMUSignature(tpm2.TPMAlgECDSA, &tpm2.TPMSSignatureECC{
			Hash:       tpm2.TPMAlgSHA256,
			SignatureR: tpm2.TPM2BECCParameter{Buffer: r.Bytes()},
			SignatureS: tpm2.TPM2BECCParameter{Buffer: s.Bytes()},
		}),
	}
	return resource.Quote{
		Key:       tpm2.Marshal(public),
		Attested:  attested,
		Signature: tpm2.Marshal(signature),
		Values:    map[uint][]byte{4: four, 7: seven},
	}
}

func TestOnlyAFreshQuoteOfTheEnrolledKeyIsRead(t *testing.T) {
	nonce := []byte("nonce")
	expected := bytes.Repeat([]byte{1}, sha256.Size)
	other := bytes.Repeat([]byte{2}, sha256.Size)
	measurement := Measurement{Expected: Value(hex.EncodeToString(expected))}
	config := Config{map[Register]Measurement{4: measurement, 7: measurement}}

	quote := quoteOf(nonce, expected, other)
	readings := imagetest.Must(config.Read(quote, quote.Key, nonce))
	if len(readings) != 2 || !readings[0].Matches() || readings[1].Matches() {
		t.Errorf("got %v", readings)
	}
	if _, err := config.Read(quote, quote.Key, []byte("later")); err == nil {
		t.Error("an old quote was read")
	}
	if _, err := config.Read(quoteOf(nonce, expected, expected), quote.Key, nonce); !errors.Is(err, ErrOtherKey) {
		t.Errorf("another TPM's quote: got %v", err)
	}
	for name, values := range map[string]map[uint][]byte{
		"a value that wasn't signed":       {4: expected, 7: expected},
		"a byte moved to another register": {4: expected[1:], 7: slices.Concat(expected[:1], other)},
	} {
		quote.Values = values
		if _, err := config.Read(quote, quote.Key, nonce); err == nil {
			t.Errorf("%s was read", name)
		}
	}
}
