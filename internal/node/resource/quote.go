package resource

// Challenge asks a node's TPM for some of its SHA-256 registers.
type Challenge struct {
	Nonce     []byte `json:"nonce"`
	Registers []uint `json:"registers"`
}

// Quote is the answer. Only Attested is signed, and it has a hash of the values.
type Quote struct {
	// Key is a TPMT_PUBLIC, Attested a TPMS_ATTEST and Signature a TPMT_SIGNATURE.
	Key       []byte          `json:"key"`
	Attested  []byte          `json:"attested"`
	Signature []byte          `json:"signature"`
	Values    map[uint][]byte `json:"values"`
}
