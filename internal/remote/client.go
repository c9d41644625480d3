// Package remote is how Pilotfish reaches an API server safely. It checks a link's kubeconfig, reads its tokens,
// reads a cluster's identity, and builds the clients. The controller's connection pool, the plugin and uninstall
// call it. It builds on internal/kube, and makes no decision about Services.
//
// Its typed clients read what they can of an object that does not decode, so their callers must check
// salvage.FlawOf. Its clients of other clusters follow no redirect, so credentials reach only the server that they
// are for.
package remote

import (
	"errors"
	"net/http"
	"sync"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
)

// ErrRedirect is the error of a request that a server has redirected.
var ErrRedirect = errors.New("a redirect is not followed, because it could leak the credentials; use the API server's own address")

// HomeClient returns a client of the cluster that the user chose. It sends no request yet.
func HomeClient(config *rest.Config) (client.Client, error) {
	return newClient(config, client.Options{})
}

// AdminClient returns a client of another cluster, for use with an administrator's credentials.
func AdminClient(config *rest.Config) (client.Client, error) {
	return newRemote(config, nil)
}

// LinkClient returns a client of the kinds that a link's account may use. It shows no warnings. It has a fixed REST
// mapper, because discovery requests ignore the context's deadline.
func LinkClient(config *rest.Config) (client.Client, error) {
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	kinds := meta.NewDefaultRESTMapper(nil)
	kinds.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	kinds.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	kinds.Add(corev1.SchemeGroupVersion.WithKind("Service"), meta.RESTScopeNamespace)
	kinds.Add(discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), meta.RESTScopeNamespace)
	kinds.Add(mcsv1beta1.SchemeGroupVersion.WithKind(mcsv1beta1.ServiceExportKindName), meta.RESTScopeNamespace)
	kinds.Add(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), meta.RESTScopeRoot)
	// The plugin looks for neighbours among these, where a link's account has been allowed to read them.
	for _, kind := range []schema.GroupVersionKind{
		corev1.SchemeGroupVersion.WithKind("Pod"),
		networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"),
		networkingv1.SchemeGroupVersion.WithKind("Ingress"),
		{Group: "security.istio.io", Version: "v1beta1", Kind: "PeerAuthentication"},
		{Group: "policy.linkerd.io", Version: "v1beta1", Kind: "Server"},
		{Group: "elbv2.k8s.aws", Version: "v1beta1", Kind: "TargetGroupBinding"},
	} {
		kinds.Add(kind, meta.RESTScopeNamespace)
	}
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		kinds.Add(admissionregistrationv1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeRoot)
	}
	kinds.Add(networkingv1.SchemeGroupVersion.WithKind("IngressClass"), meta.RESTScopeRoot)
	kinds.Add(schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}, meta.RESTScopeRoot)
	return newRemote(config, kinds)
}

// HTTPClient returns the HTTP client for all requests to another cluster. It refuses redirects. Go strips
// credentials from a redirected request, but client-go's transport adds the token afterwards, so the token would
// reach a server that the kubeconfig does not name.
func HTTPClient(config *rest.Config) (*http.Client, error) {
	transport, err := rest.TransportFor(config)
	refuse := func(*http.Request, []*http.Request) error { return ErrRedirect }
	return &http.Client{Transport: transport, Timeout: config.Timeout, CheckRedirect: refuse}, err
}

func newRemote(config *rest.Config, kinds meta.RESTMapper) (client.Client, error) {
	httpClient, err := HTTPClient(config)
	if err != nil {
		return nil, err
	}
	return newClient(config, client.Options{HTTPClient: httpClient, Mapper: kinds})
}

// scheme is shared, because it holds every built-in type, and a command may make a client for each of hundreds of clusters.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	all := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(all))
	utilruntime.Must(v1alpha1.AddToScheme(all))
	utilruntime.Must(mcsv1beta1.Install(all))
	return all
})

func newClient(config *rest.Config, options client.Options) (client.Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // Callers bound their own load, and the API server's flow control does the rest.
	options.Scheme = scheme()
	c, err := client.New(config, options)
	if err != nil {
		return nil, err
	}
	return salvaging{c}, nil
}
