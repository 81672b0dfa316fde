package enginetest

import (
	"testing"

	"github.com/outfit/outfit/internal/node/engine"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

func TestTheStandInKeepsTheContract(t *testing.T) {
	fake := NewFake(engine.Docker)
	fake.VolumeFolder = t.TempDir()
	Contract(t, fake, imagetest.Gzip(imagetest.Tar("bin/sh=#!")))
	if left := fake.Contents(); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
