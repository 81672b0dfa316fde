package cluster

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/outfit/outfit/internal/base/progress"
	"github.com/outfit/outfit/internal/kube"
	"github.com/outfit/outfit/internal/testutil/imagetest"
)

// operator is what an API server shows of one in the middle of a rollout.
type operator struct {
	writesStatus, renewsLease, leaseIsForbidden bool
	// finishes is when every node is up to date, or zero for never.
	finishes time.Time
}

func (o operator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	versionIf := func(changes bool) int64 {
		if changes {
			return time.Now().UnixNano()
		}
		return 1
	}
	switch {
	case r.URL.Path == nodeVersion && !o.finishes.IsZero() && time.Now().After(o.finishes):
		_, _ = fmt.Fprint(w, `{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)
	case r.URL.Path == nodeVersion:
		_, _ = fmt.Fprintf(w, `{"metadata": {"resourceVersion": "%d"}, "status": {"upgrading": ["a"], "message": "upgrading a"}}`, versionIf(o.writesStatus))
	case o.leaseIsForbidden:
		w.WriteHeader(http.StatusForbidden)
	default: // with no selector, the answer has the kubelets' leases, which never rest
		others := r.URL.Query().Get("fieldSelector") != "metadata.name=outfit-operator"
		_, _ = fmt.Fprintf(w, `{"items": [{"metadata": {"resourceVersion": "%d"}}]}`, versionIf(o.renewsLease || others))
	}
}

func openAt(t *testing.T, url string, said *strings.Builder) *Cluster {
	target := kube.Target{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	imagetest.WriteFile(target.Kubeconfig, fmt.Appendf(nil, "{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}], apiVersion: v1, kind: Config}", url))
	return imagetest.Must(Open(target, progress.NewLines(said)))
}

func TestFollowingWarnsOfADeadOperatorAndThenGivesUp(t *testing.T) {
	short := timing{poll: 5 * time.Millisecond, handOver: time.Nanosecond, silence: time.Second}
	for name, o := range map[string]operator{
		"dead":                           {},
		"dead, with a lease not to read": {leaseIsForbidden: true},
		"in a long step":                 {renewsLease: true},
		"at work, with no lease to read": {writesStatus: true, leaseIsForbidden: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lives := o.writesStatus || o.renewsLease
			if lives {
				o.finishes = time.Now().Add(short.silence * 3 / 2)
			}
			server := httptest.NewServer(o)
			defer server.Close()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var said strings.Builder
			err := openAt(t, server.URL, &said).follow(ctx, short)
			warnings := strings.Count(said.String(), "check that it runs")
			if lives && (err != nil || warnings > 0) || !lives && (!strings.Contains(fmt.Sprint(err), "no sign of life for 1s") || warnings != 1) {
				t.Errorf("it ended with %v, after\n%s", err, &said)
			}
		})
	}
}
