package resource

import (
	_ "crypto/sha256" // go-digest only knows the hashes that are linked in
	_ "crypto/sha512"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// Mode is Unix permission bits, written in octal.
type Mode uint32

var specialBits = map[Mode]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}

// ModeOf returns the permission bits of mode.
func ModeOf(mode fs.FileMode) Mode {
	m := Mode(mode.Perm())
	for bit, flag := range specialBits {
		if mode&flag != 0 {
			m |= bit
		}
	}
	return m
}

// FileMode returns m as the standard library spells it.
func (m Mode) FileMode() fs.FileMode {
	mode := fs.FileMode(m).Perm()
	for bit, flag := range specialBits {
		if m&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

// MarshalText writes four octal digits.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads 644, 0644 or 0o644, all as octal.
func (m *Mode) UnmarshalText(text []byte) error {
	digits := strings.TrimPrefix(string(text), "0o")
	bits, err := strconv.ParseUint(digits, 8, 12)
	if err != nil || len(digits) < 3 {
		return fmt.Errorf("%q is not an octal mode such as 0644", text)
	}
	*m = Mode(bits)
	return nil
}

// Duration is written as seconds, or as 90s, 10m, 1h30m or 7d.
type Duration time.Duration

const day = 24 * time.Hour

func (d Duration) String() string {
	if d > 0 && time.Duration(d)%day == 0 {
		return fmt.Sprintf("%dd", time.Duration(d)/day)
	}
	return time.Duration(d).String()
}

// MarshalText writes a form that UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a duration that isn't negative.
func (d *Duration) UnmarshalText(text []byte) error {
	written := string(text)
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(written, "d"); ok && isDecimal(days) {
		written = days + "h"
		scale = 24
	} else if isDecimal(written) {
		written += "s"
	}
	parsed, err := time.ParseDuration(written)
	if err != nil || parsed < 0 || parsed > math.MaxInt64/scale {
		return fmt.Errorf("%q is not a duration such as 30, 90s, 10m or 7d", text)
	}
	*d = Duration(parsed * scale)
	return nil
}

func isDecimal(text string) bool { return text != "" && strings.Trim(text, "0123456789.") == "" }

// Bytes is a size. Suffixes are powers of 1024, as in Docker: 512m, 512Mi, 1GiB.
type Bytes int64

// MarshalText writes the number of bytes.
func (b Bytes) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(b), 10), nil }

// UnmarshalText reads a positive size.
func (b *Bytes) UnmarshalText(text []byte) error {
	written := string(text)
	if strings.HasSuffix(written, "i") {
		written += "B"
	}
	size, err := units.RAMInBytes(written)
	if err != nil || size <= 0 || size == math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 512Mi or 2g", text)
	}
	*b = Bytes(size)
	return nil
}

// NanoCPUs is a share of the processors, in billionths of one.
type NanoCPUs int64

// MarshalText writes the number of processors.
func (c NanoCPUs) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(c)/1e9, 'f', -1, 64), nil
}

// UnmarshalText reads 1.5 or 1500m.
func (c *NanoCPUs) UnmarshalText(text []byte) error {
	written := string(text)
	scale := 1e9
	if milli, ok := strings.CutSuffix(written, "m"); ok {
		written = milli
		scale = 1e6
	}
	count, err := strconv.ParseFloat(written, 64)
	if err != nil || !isDecimal(written) || count*scale < 1e7 || count*scale > 1e13 {
		return fmt.Errorf("%q is not a number of processors, from 0.01, such as 1.5 or 500m", text)
	}
	*c = NanoCPUs(math.Round(count * scale))
	return nil
}
