package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/outfit/outfit/internal/base/fault"
	"github.com/outfit/outfit/internal/base/interrupt"
	"github.com/outfit/outfit/internal/base/version"
)

const (
	requestTimeout = 20 * time.Second
	maxTries       = 5
	firstBackOff   = 100 * time.Millisecond
	pageSize       = "500"
)

// Client reads and writes objects by their paths. It retries only transient failures.
type Client struct {
	// Context and Server say which cluster it is.
	Context, Server string
	rest            *rest.RESTClient
}

// Connect returns a client that has sent nothing yet.
func (t Target) Connect(warn func(string)) (*Client, error) {
	config, name, err := t.Config()
	if err != nil {
		return nil, err
	}
	config = dynamic.ConfigFor(config)
	config.Timeout = requestTimeout
	config.WarningHandler = warner(warn)
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fault.Invalid.Errorf("the kubeconfig's context %s: %w", name, err)
	}
	return &Client{name, config.Host, client}, nil
}

type warner func(string)

func (w warner) HandleWarningHeader(_ int, _, text string) { w("the cluster says: " + text) }

func isTransient(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsServerTimeout(err) ||
		apierrors.IsTimeout(err) || utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) ||
		utilnet.IsHTTP2ConnectionLost(err)
}

// send may repeat a write that went through, which then meets a conflict.
func send[T any](ctx context.Context, c *Client, request func() *rest.Request) (*T, error) {
	for try := 1; ; try++ {
		result := request().MaxRetries(0).Do(ctx)
		err := result.Error()
		if err == nil {
			body, _ := result.Raw() // the error was nil
			answer := new(T)
			if err := json.Unmarshal(body, answer); err != nil {
				return nil, fmt.Errorf("%s doesn't answer as a Kubernetes API server: %w", c.Server, err)
			}
			return answer, nil
		}
		if try == maxTries || !isTransient(err) || interrupt.Sleep(ctx, firstBackOff<<(try-1)) != nil {
			return nil, c.explain(err)
		}
	}
}

func (c *Client) explain(err error) error {
	if transport, is := errors.AsType[*url.Error](err); is {
		return fault.WithHint(fmt.Errorf("the cluster at %s can't be reached: %w", c.Server, transport.Err),
			"check the kubeconfig's context "+c.Context)
	} else if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return fault.WithHint(fmt.Errorf("the cluster at %s refuses: %w", c.Server, err),
			"check the login and the rights of the kubeconfig's context "+c.Context)
	}
	return err
}

// Get returns the object at a path.
func Get[T any](ctx context.Context, c *Client, path string) (*T, error) {
	return send[T](ctx, c, func() *rest.Request { return c.rest.Get().AbsPath(path) })
}

// Each hands over the objects of a collection, a page at a time. A query with a labelSelector or a
// fieldSelector may follow the path.
func Each[T any](ctx context.Context, c *Client, path string, use func(T) error) error {
	type page struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}
	path, query, _ := strings.Cut(path, "?")
	selectors, err := url.ParseQuery(query)
	if err != nil {
		return err
	}
	for next := ""; ; {
		got, err := send[page](ctx, c, func() *rest.Request {
			return c.rest.Get().AbsPath(path).Param("labelSelector", selectors.Get("labelSelector")).Param("fieldSelector",
				selectors.Get("fieldSelector")).
				Param("limit", pageSize).Param("continue", next)
		})
		if err != nil {
			return err
		}
		for _, item := range got.Items {
			if err := use(item); err != nil {
				return err
			}
		}
		next = got.Metadata.Continue
		if next == "" {
			return nil
		}
	}
}

// List returns a whole collection.
func List[T any](ctx context.Context, c *Client, path string) (items []T, _ error) {
	err := Each(ctx, c, path, func(item T) error {
		items = append(items, item)
		return nil
	})
	return items, err
}

// Create adds an object to a collection.
func Create[T any](ctx context.Context, c *Client, path string, object *T) error {
	body, err := json.Marshal(object)
	if err == nil {
		_, err = send[struct{}](ctx, c, func() *rest.Request { return c.rest.Post().AbsPath(path).Body(body) })
	}
	return err
}

// Patch writes only the fields that differ between two forms of an object, if it is still at the first's version.
func Patch[T metav1.Object](ctx context.Context, c *Client, path string, before, after T) error {
	held := before.GetResourceVersion()
	before.SetResourceVersion("") // so that the patch has it
	from, fromErr := json.Marshal(before)
	before.SetResourceVersion(held)
	to, toErr := json.Marshal(after)
	body, err := jsonpatch.CreateMergePatch(from, to)
	err = errors.Join(fromErr, toErr, err)
	if err == nil {
		_, err = send[struct{}](ctx, c, func() *rest.Request { return c.rest.Patch(types.MergePatchType).AbsPath(path).Body(body) })
	}
	return err
}

// Delete removes the object at a path.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, err := send[struct{}](ctx, c, func() *rest.Request { return c.rest.Delete().AbsPath(path) })
	return err
}

// Version returns the API server's version.
func (c *Client) Version(ctx context.Context) (version.Version, error) {
	info, err := Get[struct{ GitVersion string }](ctx, c, "/version")
	if err != nil {
		return version.Version{}, err
	}
	v, err := version.Parse(info.GitVersion)
	if err != nil {
		return v, fmt.Errorf("the version of the API server at %s: %w", c.Server, err)
	}
	return v, nil
}

// UntilNoConflict runs a read, its validation and its write again whenever someone else wrote in between.
func UntilNoConflict(ctx context.Context, attempt func() error) error {
	const maxConflicts = 20
	for try := 1; ; try++ {
		err := attempt()
		if try == maxConflicts || !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) ||
			interrupt.Sleep(ctx, time.Duration(try)*10*time.Millisecond) != nil {
			return err
		}
	}
}
