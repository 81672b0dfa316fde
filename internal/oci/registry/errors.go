package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/outfit/outfit/internal/base/httpx"
	"github.com/outfit/outfit/internal/oci"
)

// The failures that callers act on, beside oci.ErrNotFound.
var (
	// ErrIncomplete means that a manifest was refused for want of something that it names.
	ErrIncomplete = errors.New("a blob went missing before its manifest was stored")
	// ErrRetained means that the registry won't delete.
	ErrRetained = errors.New("the registry refuses deletion")
	// ErrUncollected is an ErrRetained that the registry's garbage collection may end.
	ErrUncollected = fmt.Errorf("%w: it agreed, but still serves", ErrRetained)
	// ErrUnavailable means that the registry gave no answer, or said that it can't for now.
	ErrUnavailable = errors.New("the registry is unavailable")
	// ErrRefused means that the registry understood a request, and won't do it.
	ErrRefused = errors.New("the registry refuses")

	errForbidden = fmt.Errorf("%w: forbidden", ErrRefused)
)

// explained has a message that is safe to show, and hides the error that it came from.
type explained struct {
	message string
	kind    error
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.kind }

// explain adds the next step, and drops what is private.
func (r *Repository) explain(err error) error {
	if err == nil {
		return nil
	}
	message := httpx.Redact(err.Error())
	host := r.remote.Reference.Registry
	switch status := statusOf(err); {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, errdef.ErrNotFound), errors.Is(err, oci.ErrNotFound):
		return explained{message, oci.ErrNotFound}
	case errors.Is(err, auth.ErrBasicCredentialNotFound), isDenial(status):
		denial := explained{message: message + "; check the name, and " + r.host.loginHint, kind: ErrRefused}
		if status == http.StatusForbidden {
			denial.kind = errForbidden
		}
		return denial
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%s; if that is intended, set registries: {%q: {plain_http: true}}", message, host)
	case httpx.IsUntrusted(err):
		return httpx.WithAuthorityHint(message, host)
	case errors.Is(err, ErrUnavailable), httpx.IsBusy(status), httpx.IsTransient(err, 1), status == 0 && isTransport(err):
		return explained{message, ErrUnavailable}
	case isRefusal(err):
		return explained{message, ErrRefused}
	default:
		return errors.New(message)
	}
}

func isTransport(err error) bool {
	_, is := errors.AsType[*url.Error](err)
	return is
}

// statusOf returns the status of a registry's refusal, or 0.
func statusOf(err error) int {
	if refusal, refused := errors.AsType[*errcode.ErrorResponse](err); refused {
		return refusal.StatusCode
	}
	return 0
}

func hasCode(err error, codes ...string) bool {
	refusal, refused := errors.AsType[*errcode.ErrorResponse](err)
	return refused && slices.ContainsFunc(refusal.Errors, func(e errcode.Error) bool { return slices.Contains(codes, e.Code) })
}

func isDenial(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// isRefusal reports whether the registry understood a request and won't do it.
func isRefusal(err error) bool {
	status := statusOf(err)
	return status >= 400 && !httpx.IsBusy(status)
}
