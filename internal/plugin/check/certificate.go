package check

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// injectCAFrom is the annotation that names the Certificate whose CA cert-manager writes to a webhook's caBundle.
	injectCAFrom = "cert-manager.io/inject-ca-from"
	// defaultSecret is the default of the controller's --certificate-secret.
	defaultSecret = "pilotfish-webhook-tls"
	// A certificate is renewed when a third of its lifetime is left, so one with only a tenth left is overdue.
	overdueFraction = 10
)

// managedCertificate is the part of cert-manager's Certificate that is checked. Importing the real type would
// bring in all of cert-manager's dependencies.
type managedCertificate struct {
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// issuance checks cert-manager's Certificate, if the installation has one.
func (c checker) issuance(ctx context.Context, config *admissionregistrationv1.MutatingWebhookConfiguration) []Finding {
	reference, injected := config.Annotations[injectCAFrom]
	if !injected {
		return nil
	}
	namespace, name, _ := strings.Cut(reference, "/")
	var finding Finding
	switch certificate, err := c.readCertificate(ctx, namespace, name); {
	case namespace == "" || name == "" || apierrors.IsNotFound(err):
		finding = Certificate.fail("the webhook takes its CA from a Certificate that does not exist",
			"install cert-manager, and upgrade the chart to make the Certificate")
	case err != nil:
		finding = Certificate.unable("read the Certificate", err)
	case meta.IsStatusConditionTrue(certificate.Status.Conditions, "Ready"):
		finding = Certificate.pass("cert-manager reports it ready")
	default:
		ready := ptr.Deref(meta.FindStatusCondition(certificate.Status.Conditions, "Ready"), metav1.Condition{Message: "it has no status"})
		finding = Certificate.fail("cert-manager does not report it ready: "+ready.Message,
			fmt.Sprintf("see that cert-manager runs, and what this says: kubectl -n %s describe certificates,issuers", namespace))
	}
	return []Finding{finding.about(reference)}
}

func (c checker) readCertificate(ctx context.Context, namespace, name string) (certificate managedCertificate, err error) {
	raw, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return certificate, err
	}
	body, err := raw.RESTClient().Get().AbsPath("/apis/cert-manager.io/v1").Namespace(namespace).Resource("certificates").Name(name).DoRaw(ctx)
	if err != nil {
		return certificate, err
	}
	return certificate, json.Unmarshal(body, &certificate)
}

func (c checker) servingSecret() string { return cmp.Or(c.Flag("certificate-secret"), defaultSecret) }

// trust verifies the serving certificate as the API server will, whoever issued it.
func (c checker) trust(ctx context.Context, config *admissionregistrationv1.MutatingWebhookConfiguration) []Finding {
	key := client.ObjectKey{Namespace: c.Namespace, Name: c.servingSecret()}
	cures := c.curesFor(config, key)
	var secret corev1.Secret
	switch err := c.Client.Get(ctx, key, &secret); {
	case apierrors.IsNotFound(err):
		return []Finding{Certificate.fail(fmt.Sprintf("there is no Secret %s with a serving certificate", key), cures.secret)}
	case err != nil:
		return []Finding{Certificate.unable("read Secret "+key.String(), err)}
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return []Finding{Certificate.fail(fmt.Sprintf("Secret %s has no usable certificate and key: %v", key, err), cures.secret)}
	}
	validity := checkValidity(pair.Leaf, c.Now, cures)
	if validity.Result == Failed {
		return []Finding{validity}
	}
	return []Finding{validity, checkBundles(config.Webhooks, pair, c.Now, cures)}
}

// cures say how to mend the serving Secret and the CA bundle. They depend on who issues the certificate.
type cures struct {
	secret, bundle string
}

func (c checker) curesFor(config *admissionregistrationv1.MutatingWebhookConfiguration, secret client.ObjectKey) cures {
	switch {
	case metav1.HasAnnotation(config.ObjectMeta, injectCAFrom):
		return cures{
			secret: fmt.Sprintf("see that cert-manager runs; it issues a new certificate whenever Secret %s is absent", secret),
			bundle: "see that cert-manager's cainjector runs, and that no deployment tool overwrites caBundle",
		}
	case c.BoolFlag("self-managed-certificate", false):
		log := fmt.Sprintf("kubectl -n %s logs deployment/pilotfish", c.Namespace)
		return cures{
			secret: "Pilotfish issues it itself; see why it does not: " + log,
			bundle: "Pilotfish writes caBundle itself; see that no deployment tool overwrites it, and read " + log,
		}
	default:
		return cures{
			secret: fmt.Sprintf("put a current certificate for the webhook's Service, and its key, in Secret %s", secret),
			bundle: "set the chart's certificate.caBundle to the CA that signed the serving certificate",
		}
	}
}

func checkValidity(leaf *x509.Certificate, now time.Time, cures cures) Finding {
	end := leaf.NotAfter.UTC().Format(time.RFC3339)
	switch {
	case !now.Before(leaf.NotAfter):
		return Certificate.fail("the serving certificate expired at "+end, cures.secret)
	case now.Add(clockSkew).Before(leaf.NotBefore):
		return Certificate.fail("the serving certificate is not valid before "+leaf.NotBefore.UTC().Format(time.RFC3339),
			"correct the clock of this machine or of the issuer")
	case isOverdue(leaf, now):
		return Certificate.warn("the serving certificate expires at "+end+", and has not been renewed", cures.secret)
	default:
		return Certificate.pass("the serving certificate is valid until " + end)
	}
}

func isOverdue(leaf *x509.Certificate, now time.Time) bool {
	return leaf.NotAfter.Sub(now) < leaf.NotAfter.Sub(leaf.NotBefore)/overdueFraction
}

func checkBundles(entries []admissionregistrationv1.MutatingWebhook, pair tls.Certificate, now time.Time, cures cures) Finding {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool(), CurrentTime: now}
	if now.Before(pair.Leaf.NotBefore) {
		options.CurrentTime = pair.Leaf.NotBefore // checkValidity has allowed for an issuer whose clock is ahead.
	}
	for _, der := range pair.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(der); err == nil { // If one does not parse, Verify reports the gap.
			options.Intermediates.AddCert(intermediate)
		}
	}
	for _, entry := range entries {
		options.Roots = x509.NewCertPool()
		if !options.Roots.AppendCertsFromPEM(entry.ClientConfig.CABundle) {
			return CABundle.fail("entry "+entry.Name+" has no CA bundle", cures.bundle)
		}
		if err := pair.Leaf.VerifyHostname(hostOf(entry.ClientConfig)); err != nil {
			return CABundle.fail(fmt.Sprintf("the serving certificate is for another name than entry %s dials: %v", entry.Name, err), cures.secret)
		}
		if _, err := pair.Leaf.Verify(options); err != nil {
			message := fmt.Sprintf("the CA bundle of entry %s does not vouch for the serving certificate: %v", entry.Name, err)
			return CABundle.fail(message, cures.bundle)
		}
	}
	return CABundle.pass("every webhook entry trusts the serving certificate")
}

func hostOf(config admissionregistrationv1.WebhookClientConfig) string {
	if svc := config.Service; svc != nil {
		return svc.Name + "." + svc.Namespace + ".svc"
	}
	address, err := url.Parse(ptr.Deref(config.URL, ""))
	if err != nil {
		return ""
	}
	return address.Hostname()
}
