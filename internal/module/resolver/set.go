package resolver

import (
	"iter"
	"math/bits"
)

// set is some of a module's values, a bit for each: its versions in rising order, and then
// "not installed". Sets of one module have one length, and are never changed once shared.
type set []uint64

func newSet(values int) set { return make(set, (values+63)/64) }

func (s set) add(i int)      { s[i/64] |= 1 << (i % 64) }
func (s set) has(i int) bool { return s[i/64]&(1<<(i%64)) != 0 }

func (s set) combine(other set, word func(a, b uint64) uint64) set {
	result := make(set, len(s))
	for i := range s {
		result[i] = word(s[i], other[i])
	}
	return result
}

func (s set) and(other set) set { return s.combine(other, func(a, b uint64) uint64 { return a & b }) }
func (s set) or(other set) set  { return s.combine(other, func(a, b uint64) uint64 { return a | b }) }
func (s set) without(other set) set {
	return s.combine(other, func(a, b uint64) uint64 { return a &^ b })
}

func (s set) meets(other set) bool {
	for i := range s {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

func (s set) within(other set) bool {
	for i := range s {
		if s[i]&^other[i] != 0 {
			return false
		}
	}
	return true
}

func (s set) isEmpty() bool { return !s.meets(s) }

func (s set) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func (s set) rising() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (s set) falling() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := len(s) - 1; i >= 0; i-- {
			for word := s[i]; word != 0; word &^= 1 << (bits.Len64(word) - 1) {
				if !yield(64*i + bits.Len64(word) - 1) {
					return
				}
			}
		}
	}
}

// none stands for no version.
const none = -1

func first(values iter.Seq[int]) int {
	for i := range values {
		return i
	}
	return none
}
