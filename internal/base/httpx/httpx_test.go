package httpx

import (
	"net/http"
	"testing"
	"time"
)

func TestRetryAfterIsSecondsOrADateByTheServersClock(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "": 0, "-5": 0, "soon": 0, "99999999999999999999": (1<<31 - 1) * time.Second,
		"Wed, 01 Jan 2020 00:00:30 GMT": 30 * time.Second, "Tue, 31 Dec 2019 00:00:00 GMT": 0,
	} {
		if got := RetryAfter(http.Header{"Retry-After": {text}, "Date": {"Wed, 01 Jan 2020 00:00:00 GMT"}}, time.Now()); got != want {
			t.Errorf("%q is %s, want %s", text, got, want)
		}
	}
}
