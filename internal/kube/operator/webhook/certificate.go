package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/outfit/outfit/internal/base/interrupt"
)

const (
	certificateLife = 365 * 24 * time.Hour
	// previousKey has the certificate that other replicas may still serve.
	previousKey = "previous.crt"
)

var errNoCertificate = errors.New("the webhook has no certificate that the API server trusts yet")

// Certificate keeps the webhook's certificate in a Secret that all replicas share. It renews the
// certificate in the last third of its life, and makes the API server trust it.
type Certificate struct {
	// Client isn't cached, so that rights to these very objects are enough.
	Client client.Client
	// Name is that of the Secret, the Service and both webhook configurations.
	Name, Namespace string
	Interval        time.Duration

	current atomic.Pointer[tls.Certificate]
}

// NeedLeaderElection is false, since every replica serves.
func (*Certificate) NeedLeaderElection() bool { return false }

// Start keeps the certificate until ctx ends.
func (c *Certificate) Start(ctx context.Context) error {
	for wait := time.Duration(0); interrupt.Sleep(ctx, wait) == nil && ctx.Err() == nil; {
		wait = c.Interval
		if err := c.ensure(ctx); err != nil {
			wait = min(wait, 2*time.Second)
			log.FromContext(ctx).Error(err, "the webhook's certificate couldn't be kept")
		}
	}
	return nil
}

// Configure has a server present the certificate.
func (c *Certificate) Configure(config *tls.Config) {
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), c.Ready(nil) }
}

// Ready is a probe.
func (c *Certificate) Ready(*http.Request) error {
	if c.current.Load() == nil {
		return errNoCertificate
	}
	return nil
}

// ensure creates or renews the certificate, and serves a new one only once the API server trusts it.
func (c *Certificate) ensure(ctx context.Context) error {
	secret := &corev1.Secret{}
	host := c.Name + "." + c.Namespace + ".svc"
	if err := c.Client.Get(ctx, types.NamespacedName{Namespace: c.Namespace, Name: c.Name}, secret); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil || pair.Leaf.VerifyHostname(host) != nil || time.Until(pair.Leaf.NotAfter) < certificateLife/3 {
		chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: host, MaxAge: certificateLife})
		if err != nil {
			return err
		}
		secret.Data = map[string][]byte{
			corev1.TLSCertKey:       chain,
			corev1.TLSPrivateKeyKey: key,
			previousKey:             secret.Data[corev1.TLSCertKey],
		}
		if err := c.Client.Update(ctx, secret); err != nil {
			return err
		}
		pair, err = tls.X509KeyPair(chain, key)
		if err != nil {
			return err
		}
	}
	if err := c.trust(ctx, slices.Concat(secret.Data[corev1.TLSCertKey], secret.Data[previousKey])); err != nil {
		return err
	}
	c.current.Store(&pair)
	return nil
}

func (c *Certificate) trust(ctx context.Context, bundle []byte) error {
	mutating := &admissionv1.MutatingWebhookConfiguration{}
	validating := &admissionv1.ValidatingWebhookConfiguration{}
	return errors.Join(c.setBundle(ctx, mutating, bundle, func() (configs []*admissionv1.WebhookClientConfig) {
		for i := range mutating.Webhooks {
			configs = append(configs, &mutating.Webhooks[i].ClientConfig)
		}
		return configs
	}), c.setBundle(ctx, validating, bundle, func() (configs []*admissionv1.WebhookClientConfig) {
		for i := range validating.Webhooks {
			configs = append(configs, &validating.Webhooks[i].ClientConfig)
		}
		return configs
	}))
}

func (c *Certificate) setBundle(ctx context.Context, object client.Object, bundle []byte, configs func() []*admissionv1.WebhookClientConfig) error {
	if err := c.Client.Get(ctx, types.NamespacedName{Name: c.Name}, object); err != nil {
		return err
	}
	stale := false
	for _, config := range configs() {
		stale = stale || !bytes.Equal(config.CABundle, bundle)
		config.CABundle = bundle
	}
	if !stale {
		return nil
	}
	return c.Client.Update(ctx, object)
}
