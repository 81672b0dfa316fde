package dockerapi

import (
	"errors"
	"testing"
)

func TestOnlyARaceWithARestartIsTriedAgain(t *testing.T) {
	raced := errors.New("cannot remove container 591f as it could not be stopped: sending SIGKILL to container 591f: container state improper: stopped")
	for name, c := range map[string]struct {
		failure         error
		failures, tries int
	}{
		"a race":        {raced, 2, 3},
		"no end of it":  {raced, 100, 20},
		"another fault": {errors.New("device or resource busy"), 2, 1},
	} {
		tries := 0
		err := despiteRestarts(t.Context(), func() error {
			if tries++; tries <= c.failures {
				return c.failure
			}
			return nil
		})
		if tries != c.tries || (err == nil) != (tries > c.failures) {
			t.Errorf("%s: got %v after %d tries", name, err, tries)
		}
	}
}
