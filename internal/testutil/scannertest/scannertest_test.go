package scannertest_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/olareg/olareg"
	"github.com/olareg/olareg/config"

	"github.com/outfit/outfit/internal/testutil/scannertest"
)

func TestTheStandInForZotIsStillARegistry(t *testing.T) {
	zot := scannertest.NewZot(olareg.New(config.Config{Storage: config.ConfigStorage{StoreType: config.StoreMem}}))
	for target, want := range map[string]int{"/v2/": http.StatusOK, "/v2/_zot/ext/search?query=other": http.StatusUnprocessableEntity} {
		response := httptest.NewRecorder()
		zot.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, target, nil))
		if response.Code != want {
			t.Errorf("%s: got %d, want %d", target, response.Code, want)
		}
	}
}
