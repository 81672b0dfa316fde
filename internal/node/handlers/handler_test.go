package handlers

import (
	"testing"

	"github.com/outfit/outfit/internal/node/resource"
)

func TestEveryTypeOfResourceHasAHandler(t *testing.T) {
	for _, body := range resource.NewBodies() {
		if constructors[body.Type()] == nil {
			t.Errorf("%s has none; call register in a file of its own", body.Type())
		}
	}
}
