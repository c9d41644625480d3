package main

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// watchedKinds has the kind of each resource that a link watches.
var watchedKinds = map[string]schema.GroupVersionKind{
	"namespaces":     corev1.SchemeGroupVersion.WithKind("Namespace"),
	"nodes":          corev1.SchemeGroupVersion.WithKind("Node"),
	"services":       corev1.SchemeGroupVersion.WithKind("Service"),
	"endpointslices": discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"),
	"serviceexports": {Group: "multicluster.x-k8s.io", Version: "v1beta1", Kind: "ServiceExport"},
}

// maxStreams is how many requests kube-apiserver carries on one HTTP/2 connection.
const maxStreams = 100

// standIn is as much of an API server as a link needs: gets, paged lists and watches with selectors, creates,
// updates and merge patches, in protobuf or JSON. Hundreds of real ones would leave the controller no CPU.
type standIn struct {
	store
	name string
	// id is the UID of its kube-system namespace.
	id     string
	server *httptest.Server
	// down makes it drop every request.
	down atomic.Bool
	// These count the requests by verb. A list counts once, however many pages it has, and a write even if it is refused.
	gets, lists, watches, writes atomic.Int64
}

func startStandIn(name string, namespaces ...string) *standIn {
	s := &standIn{name: name, id: string(uuid.NewUUID())}
	s.reset(namespaces...)
	s.server = httptest.NewUnstartedServer(s)
	s.server.EnableHTTP2 = true
	s.server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: maxStreams}
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0) // A controller that stops cuts handshakes short.
	s.server.StartTLS()
	return s
}

// reset leaves only kube-system and the given namespaces.
func (s *standIn) reset(namespaces ...string) {
	s.clear()
	s.put("namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: types.UID(s.id)}})
	for _, name := range namespaces {
		s.put("namespaces", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
}

// setDown begins or ends an outage.
func (s *standIn) setDown(down bool) {
	if s.down.Store(down); down {
		s.server.CloseClientConnections()
	}
}

func (s *standIn) close() {
	s.setDown(true)
	s.server.Close()
}

func (s *standIn) kubeconfig() *clientcmdapi.Config {
	config := clientcmdapi.NewConfig()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw})
	config.Clusters[s.name] = &clientcmdapi.Cluster{Server: s.server.URL, CertificateAuthorityData: authority}
	config.AuthInfos[s.name] = &clientcmdapi.AuthInfo{Token: "any"}
	config.Contexts[s.name] = &clientcmdapi.Context{Cluster: s.name, AuthInfo: s.name}
	return config
}

// call is a request to a stand-in, and the means to answer it.
type call struct {
	http.ResponseWriter
	*http.Request
	resource string
	key      client.ObjectKey
	format   runtime.SerializerInfo
}

var resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([a-z]+)(?:/([^/]+))?$`)

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.down.Load() {
		panic(http.ErrAbortHandler)
	}
	c, mediaType := call{ResponseWriter: w, Request: r}, runtime.ContentTypeJSON
	if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		mediaType = runtime.ContentTypeProtobuf
	}
	c.format, _ = runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType) // It has both.
	w.Header().Set("Content-Type", mediaType)
	if match := resourcePath.FindStringSubmatch(r.URL.Path); match != nil {
		c.key.Namespace, c.resource, c.key.Name = match[1], match[2], match[3]
	}
	if r.Method != http.MethodGet {
		s.writes.Add(1)
	}
	var err error
	switch _, known := watchedKinds[c.resource]; {
	case r.URL.Path == "/version":
		s.gets.Add(1)
		fmt.Fprint(w, `{"gitVersion":"stand-in"}`)
	case !known:
		err = apierrors.NewNotFound(schema.GroupResource{}, r.URL.Path)
	case r.Method == http.MethodPost, r.Method == http.MethodPut:
		err = s.serveWrite(c)
	case r.Method == http.MethodPatch:
		err = s.servePatch(c)
	case r.Method != http.MethodGet:
		err = apierrors.NewMethodNotSupported(schema.GroupResource{Resource: c.resource}, r.Method)
	case c.key.Name != "":
		err = s.serveGet(c)
	case r.URL.Query().Has("watch"):
		err = s.serveWatch(c)
	default:
		err = s.serveList(c)
	}
	if err != nil {
		c.refuse(err)
	}
}

func (c call) answer(object runtime.Object) {
	_ = c.format.Serializer.Encode(object, c.ResponseWriter) // The client may have gone.
}

func (c call) refuse(err error) {
	refusal := apierrors.NewBadRequest(err.Error())
	errors.As(err, &refusal)
	status := refusal.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	c.WriteHeader(int(status.Code))
	c.answer(&status)
}

// number returns a parameter of the request, or zero if it is absent.
func (c call) number(name string) int {
	n, _ := strconv.Atoi(c.URL.Query().Get(name)) // The controller sends only numbers, or what it was given.
	return n
}

func (c call) filter() (f filter, err error) {
	f.resource, f.namespace = c.resource, c.key.Namespace
	if f.labels, err = labels.Parse(c.URL.Query().Get("labelSelector")); err != nil {
		return f, err
	}
	f.fields, err = fields.ParseSelector(c.URL.Query().Get("fieldSelector"))
	return f, err
}

func (s *standIn) serveGet(c call) error {
	s.gets.Add(1)
	object := s.get(c.resource, c.key)
	if object == nil {
		return apierrors.NewNotFound(schema.GroupResource{Resource: c.resource}, c.key.Name)
	}
	c.answer(object)
	return nil
}

func (s *standIn) serveWrite(c call) error {
	body, err := io.ReadAll(c.Body)
	if err != nil {
		return err
	}
	return s.save(c, body)
}

func (s *standIn) servePatch(c call) error {
	stored := s.get(c.resource, c.key)
	if stored == nil {
		return apierrors.NewNotFound(schema.GroupResource{Resource: c.resource}, c.key.Name)
	}
	patch, err := io.ReadAll(c.Body)
	before, again := json.Marshal(stored)
	if err := errors.Join(err, again); err != nil {
		return err
	}
	after, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return err
	}
	return s.save(c, after)
}

// save stores an encoded object, and answers with it.
func (s *standIn) save(c call, body []byte) error {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	object, ok := decoded.(client.Object)
	if err != nil || !ok {
		return errors.Join(errors.New("the body is not an object"), err)
	}
	if err := s.write(c.resource, object); err != nil {
		return err
	}
	c.answer(object)
	return nil
}

// serveList sends one page. The token for the next has the version of the first page, and where to go on.
func (s *standIn) serveList(c call) error {
	wanted, err := c.filter()
	if err != nil {
		return err
	}
	version, from := s.latest(), 0
	if token := c.URL.Query().Get("continue"); token == "" {
		s.lists.Add(1)
	} else if _, err := fmt.Sscan(token, &version, &from); err != nil {
		return err
	}
	kind := watchedKinds[c.resource]
	kind.Kind += "List"
	list, err := scheme.Scheme.New(kind)
	if err != nil {
		list = &metav1.List{} // It is of ServiceExports, and a stand-in has none.
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	items, next := s.page(wanted, from, c.number("limit"))
	page, err := meta.ListAccessor(list)
	if err := errors.Join(err, meta.SetList(list, items)); err != nil {
		return err
	}
	if page.SetResourceVersion(strconv.Itoa(version)); next > 0 {
		page.SetContinue(fmt.Sprint(version, next))
	}
	c.answer(list)
	return nil
}

// serveWatch sends what is newer than a watch's resourceVersion, and ends at its timeoutSeconds, since a link takes
// any other end for a fault. Like a real server, it sends a bookmark before it ends.
func (s *standIn) serveWatch(c call) error {
	s.watches.Add(1)
	wanted, err := c.filter()
	if err != nil {
		return err
	}
	if !c.format.EncodesAsText {
		c.ResponseWriter.Header().Set("Content-Type", c.format.MediaType+";stream=watch")
	}
	frames := c.format.StreamSerializer
	encoder := restwatch.NewEncoder(streaming.NewEncoder(frames.NewFrameWriter(c.ResponseWriter), frames.Serializer), c.format.Serializer)
	end := time.After(time.Duration(c.number("timeoutSeconds")) * time.Second)
	// Errors in sending are ignored, because the request's context tells when the client has gone.
	for sent := cmp.Or(c.number("resourceVersion"), s.latest()); ; {
		events, latest, changed := s.since(wanted, sent)
		for _, event := range events {
			_ = encoder.Encode(&event)
		}
		sent = latest
		_ = http.NewResponseController(c.ResponseWriter).Flush()
		select {
		case <-c.Context().Done():
			return nil
		case <-end:
			if c.URL.Query().Has("allowWatchBookmarks") {
				_ = encoder.Encode(&watch.Event{Type: watch.Bookmark, Object: bookmark(watchedKinds[c.resource], sent)})
			}
			return nil
		case <-changed:
		}
	}
}

func bookmark(kind schema.GroupVersionKind, version int) runtime.Object {
	// Every kind has its metadata in the same protobuf field, so this decodes as any of them.
	object := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: strconv.Itoa(version)}}
	object.SetGroupVersionKind(kind)
	return object
}
