package httpx

import (
	"errors"
	"fmt"
)

// The limits of a list that comes in pages.
const (
	MaxPages = 5000
	MaxNames = 200_000
)

// Pages gathers a list of names. Its zero value is ready for use.
type Pages struct {
	Names []string
	// Count is how many pages there have been.
	Count int
	ends  map[[2]string]bool
}

// Add refuses a page that came before, and a list that is too long.
func (p *Pages) Add(page []string) error {
	p.Count++
	if p.Count == 1 {
		p.ends = map[[2]string]bool{}
	}
	if len(page) > 0 {
		ends := [2]string{page[0], page[len(page)-1]}
		if p.ends[ends] {
			return errors.New("its pages go round in a loop")
		}
		p.ends[ends] = true
		p.Names = append(p.Names, page...)
	}
	switch {
	case len(p.Names) > MaxNames:
		return errors.New("it has more than the limit of 200,000")
	case p.Count > MaxPages:
		return fmt.Errorf("it has more than the limit of %d pages, which may go round in a loop", MaxPages)
	default:
		return nil
	}
}
