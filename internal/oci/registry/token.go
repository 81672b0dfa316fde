package registry

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"

	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// withToken logs in with USER:PASSWORD, or with a bare token. Some registries take that as
// a bearer token, and others as the password of any user, so it is tried in that order.
func withToken(client *auth.Client, origin, token string) remote.Client {
	user, password, isPair := strings.Cut(token, ":")
	if !isPair {
		user, password = "token", token
	}
	client.Credential = func(_ context.Context, host string) (auth.Credential, error) {
		if !strings.HasSuffix(origin, "//"+host) {
			return auth.EmptyCredential, nil
		}
		return auth.Credential{Username: user, Password: password}, nil
	}
	if isPair {
		return client
	}
	return &bearer{client: client, origin: origin, token: token}
}

type bearer struct {
	client        *auth.Client
	origin, token string
	refused       atomic.Bool
}

func (b *bearer) Do(request *http.Request) (*http.Response, error) {
	if b.refused.Load() || request.URL.Scheme+"://"+request.URL.Host != b.origin {
		return b.client.Do(request)
	}
	bearing := request.Clone(request.Context())
	bearing.Header.Set("Authorization", "Bearer "+b.token)
	response, err := b.client.Do(bearing)
	// A request with a body always follows one without, which has settled the matter.
	if err != nil || !isDenial(response.StatusCode) || request.ContentLength != 0 {
		return response, err
	}
	_ = response.Body.Close() // the second answer is the one to report
	response, err = b.client.Do(request)
	if err == nil && !isDenial(response.StatusCode) {
		b.refused.Store(true)
	}
	return response, err
}
