// Package tpm has a machine's TPM 2.0 quote its registers.
package tpm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/go-tpm/tpm2"
	"github.com/google/go-tpm/tpm2/transport"
	"github.com/google/go-tpm/tpm2/transport/linuxtpm"
	"github.com/google/go-tpm/tpm2/transport/linuxudstpm"

	"github.com/outfit/outfit/internal/node/resource"
)

// Device is the kernel's, which shares the TPM among programs. It may also be a software TPM's socket.
const Device = "/dev/tpmrm0"

// keyTemplate makes the same key in one TPM every time, so none is stored. Being restricted, the key
// signs only what the TPM itself attests. Changing the template would unenrol every node.
func keyTemplate() tpm2.TPMTPublic {
	return tpm2.TPMTPublic{
		Type:    tpm2.TPMAlgECC,
		NameAlg: tpm2.TPMAlgSHA256,
		ObjectAttributes: tpm2.TPMAObject{
			FixedTPM:            true,
			FixedParent:         true,
			SensitiveDataOrigin: true,
			UserWithAuth:        true,
			NoDA:                true,
			Restricted:          true,
			SignEncrypt:         true,
		},
		Parameters: tpm2.NewTPMUPublicParms(tpm2.TPMAlgECC, &tpm2.TPMSECCParms{
			CurveID: tpm2.TPMECCNistP256,
			Scheme: tpm2.TPMTECCScheme{
				Scheme:  tpm2.TPMAlgECDSA,
				Details: tpm2.NewTPMUAsymScheme(tpm2.TPMAlgECDSA, &tpm2.TPMSSigSchemeECDSA{HashAlg: tpm2.TPMAlgSHA256}),
			},
		}),
		Unique: tpm2.NewTPMUPublicID(tpm2.TPMAlgECC, &tpm2.TPMSECCPoint{X: tpm2.TPM2BECCParameter{Buffer: []byte("outfit")}}),
	}
}

func open(path string) (transport.TPMCloser, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("it has no TPM 2.0 at %s", path)
	} else if err == nil && info.Mode().Type() == fs.ModeSocket {
		return linuxudstpm.Open(path)
	}
	return linuxtpm.Open(path)
}

func selection(registers ...uint) tpm2.TPMLPCRSelection {
	bank := tpm2.TPMSPCRSelection{Hash: tpm2.TPMAlgSHA256, PCRSelect: tpm2.PCClientCompatible.PCRs(registers...)}
	return tpm2.TPMLPCRSelection{PCRSelections: []tpm2.TPMSPCRSelection{bank}}
}

// Quote answers a challenge with the TPM at a path, and leaves nothing in it.
func Quote(path string, challenge resource.Challenge) (_ *resource.Quote, err error) {
	device, err := open(path)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	key, err := tpm2.CreatePrimary{PrimaryHandle: tpm2.TPMRHEndorsement, InPublic: tpm2.New2B(keyTemplate())}.Execute(device)
	if err != nil {
		return nil, fmt.Errorf("its TPM makes no attestation key: %w", err)
	}
	defer func() {
		_, flushErr := tpm2.FlushContext{FlushHandle: key.ObjectHandle}.Execute(device)
		err = errors.Join(err, flushErr)
	}()
	quote := &resource.Quote{Key: key.OutPublic.Bytes(), Values: map[uint][]byte{}}
	for _, register := range challenge.Registers {
		read, err := tpm2.PCRRead{PCRSelectionIn: selection(register)}.Execute(device)
		if err != nil {
			return nil, fmt.Errorf("reading register %d of its TPM: %w", register, err)
		} else if len(read.PCRValues.Digests) != 1 {
			return nil, fmt.Errorf("its TPM has no SHA-256 register %d", register)
		}
		quote.Values[register] = read.PCRValues.Digests[0].Buffer
	}
	signed, err := tpm2.Quote{
		SignHandle:     tpm2.NamedHandle{Handle: key.ObjectHandle, Name: key.Name},
		QualifyingData: tpm2.TPM2BData{Buffer: challenge.Nonce},
		InScheme:       tpm2.TPMTSigScheme{Scheme: tpm2.TPMAlgNull},
		PCRSelect:      selection(challenge.Registers...),
	}.Execute(device)
	if err != nil {
		return nil, fmt.Errorf("its TPM gives no quote: %w", err)
	}
	quote.Attested = signed.Quoted.Bytes()
	quote.Signature = tpm2.Marshal(signed.Signature)
	return quote, nil
}
