package data

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfit/outfit/internal/secret/admin"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// TestMain gives the tests an admin key of their own.
func TestMain(m *testing.M) {
	folder := imagetest.Must(os.MkdirTemp("", "admin"))
	defer func() { _ = os.RemoveAll(folder) }() // it is temporary
	imagetest.Check(os.Setenv(admin.KeyVariable, filepath.Join(folder, "admin.key")))
	_, _, _, err := admin.Own()
	imagetest.Check(err)
	m.Run()
}
