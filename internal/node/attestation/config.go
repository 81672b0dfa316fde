// Package attestation is what a node's TPM must have measured, and whether a quote shows that.
package attestation

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/outfit/outfit/internal/base/yamldoc"
)

const lastRegister = 23

// Config is an attestation file.
type Config struct {
	Measurements map[Register]Measurement `json:"measurements" doc:"required"`
}

// Register is one of a TPM's.
type Register uint

// UnmarshalText refuses a second spelling, such as 04, which would hide a repeated key.
func (r *Register) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 10, 8)
	if err != nil || number > lastRegister || strconv.FormatUint(number, 10) != string(text) {
		return fmt.Errorf("%q is not a register from 0 to %d", text, lastRegister)
	}
	*r = Register(number)
	return nil
}

// Measurement is what one register should hold.
type Measurement struct {
	Expected Value `json:"expected" doc:"required"`
	WarnOnly bool  `json:"warnOnly"`
}

// Value is a SHA-256 register's, in lower-case hex.
type Value string

// UnmarshalText takes either case.
func (v *Value) UnmarshalText(text []byte) error {
	decoded, err := hex.DecodeString(string(text))
	if err != nil || len(decoded) != sha256.Size {
		return fmt.Errorf("%q is not a SHA-256 value of 64 hex digits", text)
	}
	*v = Value(hex.EncodeToString(decoded))
	return nil
}

// Validate refuses a configuration that any machine would meet.
func (c *Config) Validate(n *yamldoc.Node, faults *yamldoc.Faults) {
	isEnforced := func(m Measurement) bool { return !m.WarnOnly }
	if n.Has("measurements") && !slices.ContainsFunc(slices.Collect(maps.Values(c.Measurements)), isEnforced) {
		faults.Addf(n.Where("measurements"), "no register is enforced, so any machine would pass; set warnOnly to false for one at least")
	}
}

// Parse reads an attestation file.
func Parse(file string, data []byte) (c Config, _ error) {
	var faults yamldoc.Faults
	if root := yamldoc.Parse(file, data, &faults); root != nil {
		yamldoc.Decode(&yamldoc.Decoder{Faults: &faults}, root, &c)
	}
	return c, faults.Err()
}

// Encode returns the same bytes for equal configurations.
func (c Config) Encode() []byte {
	data, _ := json.MarshalIndent(c, "", "  ") // strings and booleans always encode
	return append(data, '\n')
}

// Registers returns those that the configuration lists, in order.
func (c Config) Registers() (registers []uint) {
	for _, register := range slices.Sorted(maps.Keys(c.Measurements)) {
		registers = append(registers, uint(register))
	}
	return registers
}

// Starting returns the registers that are recorded, with no values yet. Those of firmware and hardware only warn, since they
// change without the system doing so. Register 10 is left out, because the kernel extends it all the time.
func Starting() Config {
	c := Config{map[Register]Measurement{}}
	for register := range Register(16) {
		c.Measurements[register] = Measurement{WarnOnly: register < 7 && register != 4}
	}
	delete(c.Measurements, 10)
	return c
}
