package registry

import (
	"net/http"
	"sync/atomic"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// owner asks as someone who may push, once reading alone has been denied: some registries tell
// nobody else that a repository doesn't exist yet. It doesn't start that way, because others
// refuse a token outright to a login that may only read.
type owner struct {
	client     remote.Client
	repository registry.Reference
	denied     atomic.Bool
}

func (o *owner) Do(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		return o.client.Do(request)
	}
	if !o.denied.Load() {
		response, err := o.client.Do(request)
		status := statusOf(err)
		if err == nil {
			status = response.StatusCode
		}
		if !isDenial(status) {
			return response, err
		}
		o.denied.Store(true)
		if err == nil {
			_ = response.Body.Close() // the second answer is the one to report
		}
	}
	return o.client.Do(request.WithContext(auth.AppendRepositoryScope(request.Context(), o.repository, auth.ActionPull, auth.ActionPush)))
}
