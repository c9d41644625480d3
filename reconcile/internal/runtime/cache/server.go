package cache

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/delay"
	"pilotfish.dev/pilotfish/internal/remote"
)

// callTimeout bounds a write, and so the time for which it can occupy a worker.
const callTimeout = 30 * time.Second

var mcsVersion = schema.GroupVersion(mcsv1beta1.GroupVersion)

// Server makes requests to one API server. It has a fixed list of kinds and does not use discovery, which a
// single broken aggregated API can make fail. It can therefore also ask for a kind before its CRD exists.
type Server struct {
	clients map[schema.GroupVersion]rest.Interface
	turns   turns
	// throttledUntil is when the Retry-After of the last throttled Get ends.
	throttledUntil atomic.Pointer[time.Time]
}

// NewServer returns a Server that sends its requests through an HTTP client.
func NewServer(config *rest.Config, httpClient *http.Client) (*Server, error) {
	wrapped := *httpClient
	wrapped.Transport = keepRetryAfter{httpClient.Transport}
	s := &Server{clients: map[schema.GroupVersion]rest.Interface{}, turns: make(turns, maxConnecting)}
	versions := []schema.GroupVersion{corev1.SchemeGroupVersion, discoveryv1.SchemeGroupVersion, v1alpha1.GroupVersion, mcsVersion}
	for _, version := range versions {
		own := *config
		own.GroupVersion, own.APIPath, own.NegotiatedSerializer = &version, "/apis", codecs
		own.ContentType, own.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
		if version == corev1.SchemeGroupVersion {
			own.APIPath = "/api"
		}
		if version == corev1.SchemeGroupVersion || version == discoveryv1.SchemeGroupVersion {
			own.ContentType, own.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
		}
		client, err := rest.RESTClientForConfigAndClient(&own, &wrapped)
		if err != nil {
			return nil, fmt.Errorf("making a client for %s: %w", version, err)
		}
		s.clients[version] = client
	}
	return s, nil
}

// Get reads an object from the server and not the cache, and records it if the server throttles the read.
func (s *Server) Get(ctx context.Context, key Key, into client.Object, _ ...client.GetOption) error {
	err := s.resourceOf(into).request(http.MethodGet, key.Namespace).Name(key.Name).Do(ctx).Into(into)
	if apierrors.IsTooManyRequests(err) {
		s.throttledUntil.Store(new(time.Now().Add(delay.RetryAfter(err))))
	}
	return err
}

// Answers implements feed.Cluster.
func (s *Server) Answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := remote.ClusterID(ctx, s)
	return err == nil
}

// ThrottledSince implements feed.Cluster. It makes no request, since the link's probe calls Get regularly.
func (s *Server) ThrottledSince(since time.Time) bool {
	until := s.throttledUntil.Load()
	return until != nil && until.After(since)
}

// keepRetryAfter makes client-go take the delay of a 429 from the Retry-After header, by marking the body as plain
// text. client-go would otherwise prefer a Status in the body, where a proxy may not have repeated the delay.
type keepRetryAfter struct{ next http.RoundTripper }

func (k keepRetryAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	next := k.next
	if next == nil {
		next = http.DefaultTransport
	}
	response, err := next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") != "" {
		response.Header.Set("Content-Type", "text/plain")
	}
	return response, err
}

// resource is one kind on one server.
type resource struct {
	client rest.Interface
	turns  turns
	kind   schema.GroupVersionKind
	// name is the lower-case plural, as used in URLs and RBAC rules.
	name string
}

func (s *Server) resourceOf(object runtime.Object) resource {
	kinds, _, err := scheme.ObjectKinds(object)
	if err != nil {
		panic(err) // Only a bug can ask for a kind that is not in the scheme.
	}
	return resource{s.clients[kinds[0].GroupVersion()], s.turns, kinds[0], strings.ToLower(kinds[0].Kind) + "s"}
}

// request begins a request with client-go's retries turned off. They would sleep in a worker, and
// hide from us that the server is throttling.
func (r resource) request(method, namespace string) *rest.Request {
	return r.client.Verb(method).MaxRetries(0).NamespaceIfScoped(namespace, namespace != "").Resource(r.name)
}

// source lists and watches a resource in a namespace, or in all if that is empty.
type source struct {
	resource
	namespace, selector string
}

func (s source) query(options metav1.ListOptions) *rest.Request {
	options.LabelSelector = s.selector
	return s.request(http.MethodGet, s.namespace).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (s source) ListWithContext(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	list, err := scheme.New(s.kind.GroupVersion().WithKind(s.kind.Kind + "List"))
	if err != nil {
		return nil, err
	}
	ctx, done := s.turns.take(ctx)
	defer done()
	return list, s.query(options).Do(ctx).Into(list)
}

func (s source) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	ctx, done := s.turns.take(ctx)
	defer done()
	return s.query(options).Watch(ctx)
}
