package gate

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/outfit/outfit/internal/lock"
	"github.com/outfit/outfit/internal/project"
)

// Moved is an image whose tag no longer leads to its locked digest.
type Moved struct {
	Name   string        `json:"name"`
	From   string        `json:"from"`
	Locked digest.Digest `json:"locked"`
	Now    digest.Digest `json:"now"`
}

// Moved looks up each locked tag again. If some can't be, it returns the others and an error.
func (g *Gate) Moved(ctx context.Context) ([]Moved, error) {
	current, err := g.project.ReadLock()
	if err != nil {
		return nil, err
	}
	tagged := slices.DeleteFunc(g.project.Images(), func(i project.Image) bool {
		return i.From == nil || i.From.Digest != "" || current.Images[i.Name].From != i.From.String()
	})
	now, moved := Pins{Lock: lock.New(), Unresolved: map[string]error{}}, []Moved{}
	g.resolveAll(ctx, tagged, current, &now)
	for _, i := range tagged {
		if was, is := current.Images[i.Name], now.Lock.Images[i.Name]; was != is {
			moved = append(moved, Moved{i.Name, was.From, was.Digest, is.Digest})
		}
	}
	return moved, now.Err()
}
