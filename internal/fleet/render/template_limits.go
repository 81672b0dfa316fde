package render

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"text/template"
)

// The limits of one run of a Go template. They count work, not time, so a template fits on every machine or on none.
const (
	maxActions = 100_000
	// maxFilled is the most that a template may print or make into one value, and that placeholders may add to a text.
	maxFilled = 16 << 20
	maxDepth  = 10_000
	baseSteps = 10_000_000
	// stepsPerPair lets a provider's template compare each of its consumers with every other.
	stepsPerPair = 50
	// bytesPerStep is how much a function may read or write for one step.
	bytesPerStep = 32
)

// limitError means that a template went past one of its limits.
type limitError struct{ error }

var (
	errTooManyActions = errors.New("the template has more than the limit of 100,000 actions")
	errFilledTooLarge = errors.New("its placeholders stand for more than the limit of 16 MiB")
	errOutputTooLarge = limitError{errors.New("the template prints more than the limit of 16 MiB")}
	errValueTooLarge  = limitError{errors.New("the template makes a value that is larger than the limit of 16 MiB")}
	errTooDeep        = limitError{errors.New("the template nests deeper than the limit of 10,000 levels; look for a template that calls itself without end")}
)

// budget is what one run of a template has used. The template's output is written to it.
type budget struct {
	maxSteps int
	steps    int
	depth    int
	output   strings.Builder
}

func newBudget(consumers int) *budget {
	return &budget{maxSteps: baseSteps + stepsPerPair*consumers*consumers}
}

// spend takes count times so many steps.
func (b *budget) spend(count, each int) error {
	if each > 0 && count > (b.maxSteps-b.steps)/each {
		return limitError{fmt.Errorf("the template takes more than its limit of %d steps; look for a loop that is too long", b.maxSteps)}
	}
	b.steps += count * each
	return nil
}

func (b *budget) spendOnBytes(size int) error { return b.spend(size/bytesPerStep, 1) }

func (b *budget) Write(text []byte) (int, error) {
	if b.output.Len()+len(text) > maxFilled {
		return 0, errOutputTooLarge
	}
	return b.output.Write(text)
}

// meters returns the functions that instrument has a template call.
func (b *budget) meters() template.FuncMap {
	return template.FuncMap{
		enterFunction:   b.enter,
		leaveFunction:   b.leave,
		loopFunction:    b.loop,
		compareFunction: b.compare,
		plainFunction:   requirePlain,
	}
}

func (b *budget) enter(steps, depth int) (string, error) {
	b.depth += depth
	if b.depth > maxDepth {
		return "", errTooDeep
	}
	return "", b.spend(1, steps)
}

func (b *budget) leave(depth int) string {
	b.depth -= depth
	return ""
}

// loop pays for every turn of a range before the first, so that an endless one is refused at once.
func (b *budget) loop(stepsPerTurn int, over reflect.Value) (reflect.Value, error) {
	turns := 0
	switch value := concrete(over); {
	case value.CanInt():
		turns = int(max(value.Int(), 0))
	case value.CanUint(): // a byte of a text
		turns = int(min(value.Uint(), 255)) //nolint:gosec // it is at most 255
	case value.Kind() == reflect.Slice || value.Kind() == reflect.Map:
		turns = value.Len()
	}
	return over, b.spend(turns, stepsPerTurn)
}

// compare pays for a value that is compared, or looked up as a key.
func (b *budget) compare(operand reflect.Value) (reflect.Value, error) {
	if value := concrete(operand); value.Kind() == reflect.String {
		if err := b.spendOnBytes(value.Len()); err != nil {
			return operand, err
		}
	}
	return operand, nil
}

// requirePlain refuses a text that holds a secret, where a function would see the secret's mark in its place.
func requirePlain(operand reflect.Value) (reflect.Value, error) {
	if value := concrete(operand); value.Kind() == reflect.String && holdsSecret(value.String()) {
		return operand, errChangedSecret
	}
	return operand, nil
}

func concrete(value reflect.Value) reflect.Value {
	if value.Kind() == reflect.Interface {
		return value.Elem()
	}
	return value
}

func holdsSecret(text string) bool { return strings.Contains(text, markOpen) }
