package pool

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/remote"
	"pilotfish.dev/pilotfish/reconcile/internal/runtime/cache"
)

const (
	homeID       = "home-id"
	ownNamespace = "pilotfish-system"
	tokenLife    = 30 * time.Minute
)

// apiServer is an http.RoundTripper that answers as an idle cluster does. It opens no socket, so
// it runs on a fake clock.
type apiServer struct {
	mu sync.Mutex
	id string
	// objects are what a list returns, by resource.
	objects map[string][]client.Object
	// selfImported are further slices, which a list with a label selector leaves out.
	selfImported []client.Object
	down         bool
	// forbidden, if set, is part of each path that is refused.
	forbidden string
	// behind is how far the clock by which tokens are issued lags.
	behind time.Duration

	// lists are the paths that have been listed. While stalled is open, lists of slices wait.
	lists   []string
	stalled chan struct{}

	// narrowLists counts the lists that have a label selector. probed and renewed are when it last had such a request.
	narrowLists     int
	probed, renewed time.Time

	tokenRequests int
	lastToken     string
}

// locked calls a function that reads or changes the server, once all other goroutines are idle.
func (s *apiServer) locked(do func()) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *apiServer) RoundTrip(request *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return nil, errors.New("connection refused")
	}
	s.lastToken = strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	resource := path.Base(request.URL.Path)
	if resource == "token" {
		s.tokenRequests++
		s.renewed = time.Now()
	}

	answer := httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	switch {
	case s.forbidden != "" && strings.Contains(request.URL.Path, s.forbidden):
		answer.WriteHeader(http.StatusForbidden)
	case request.URL.Query().Has("watch"):
		return &http.Response{StatusCode: http.StatusOK, Header: answer.Header(), Body: quietWatch(request)}, nil
	case resource == metav1.NamespaceSystem:
		s.probed = time.Now()
		fmt.Fprintf(answer, `{"metadata": {"uid": %q}}`, s.id)
	case resource == "version":
		fmt.Fprint(answer, `{"gitVersion": "v1.34.0"}`)
	case resource == "token":
		fmt.Fprintf(answer, `{"status": {"token": %q}}`, tokenIssued(time.Now().Add(-s.behind)).Raw)
	default:
		s.lists = append(s.lists, request.URL.Path)
		listed := s.objects[resource]
		if request.URL.Query().Has("labelSelector") {
			s.narrowLists++
		} else if resource == "endpointslices" {
			listed = slices.Concat(listed, s.selfImported)
		}
		if stalled := s.stalled; stalled != nil && resource == "endpointslices" {
			s.mu.Unlock()
			<-stalled
			s.mu.Lock()
		}
		items, err := json.Marshal(listed)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(answer, `{"metadata": {"resourceVersion": "1"}, "items": %s}`, items)
	}
	return answer.Result(), nil
}

// quietWatch returns the body of a watch that has no event, and ends on time.
func quietWatch(request *http.Request) io.ReadCloser {
	seconds, _ := strconv.Atoi(request.URL.Query().Get("timeoutSeconds"))
	body, events := io.Pipe()
	go func() {
		defer events.Close()
		select {
		case <-request.Context().Done():
		case <-time.After(time.Duration(seconds) * time.Second):
		}
	}()
	return body
}

// tokenIssued returns an unsigned token that is bound to a Secret, and lasts for tokenLife.
func tokenIssued(at time.Time) remote.Token {
	const binding = `{"namespace": "access", "serviceaccount": {"name": "link", "uid": "1"}, "secret": {"name": "link", "uid": "2"}}`
	claims := fmt.Appendf(nil, `{"iat": %d, "exp": %d, "kubernetes.io": %s}`, at.Unix(), at.Add(tokenLife).Unix(), binding)
	return remote.ParseToken("header." + base64.RawURLEncoding.EncodeToString(claims) + ".signature")
}

const kubeconfig = `
clusters: [{name: remote, cluster: {server: "https://remote.invalid"}}]
users: [{name: link, user: {token: %q}}]
contexts: [{name: link, context: {cluster: remote, user: link}}]
`

// remoteCluster returns a valid link. It has no finalizer, so a pool does not connect it by itself.
func remoteCluster(name string) *v1alpha1.RemoteCluster {
	return &v1alpha1.RemoteCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name + "-uid")},
		Spec:       v1alpha1.RemoteClusterSpec{KubeconfigSecret: v1alpha1.KubeconfigSecret{Name: "kubeconfig"}},
	}
}

// newPool returns a pool that has yet to run. Its home has some links, and their Secret.
func newPool(t *testing.T, links ...client.Object) *Pool {
	t.Helper()
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: ownNamespace, Name: "kubeconfig"},
		Data:       map[string][]byte{"config": fmt.Appendf(nil, kubeconfig, tokenIssued(time.Now()).Raw)},
	}
	stored := &apiServer{id: homeID, objects: map[string][]client.Object{"remoteclusters": links, "secrets": {secret}}}
	server, err := cache.NewServer(&rest.Config{QPS: -1}, &http.Client{Transport: stored})
	if err != nil {
		t.Fatal(err)
	}
	home := cache.NewHome(cache.Config{Installation: owner.Installation{ID: homeID, Name: "home"}, Server: server}, ownNamespace)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go home.Run(ctx)
	synctest.Wait()
	return New(Options{Home: home, Namespace: ownNamespace, MaxSize: 1 << 20})
}

// runningPool is newPool for one that runs until the test ends.
func runningPool(t *testing.T, links ...client.Object) *Pool {
	t.Helper()
	p := newPool(t, links...)
	go p.Run(t.Context())
	synctest.Wait()
	return p
}

// connectTo has a link connect with the credentials in its Secret, and sends its requests to a server.
// Each call counts as new credentials, because configurations that hold a function never compare as equal.
func connectTo(t *testing.T, p *Pool, name string, server *apiServer) {
	t.Helper()
	link := p.Links().Named(name)
	wanted, fault := p.targetOf(link.command, link.Spec, p.secretOf(link.Spec))
	if !fault.None() {
		t.Fatal(fault.Message)
	}
	wanted.config.Wrap(func(http.RoundTripper) http.RoundTripper { return server })
	p.supervisors[name].aim(wanted)
	synctest.Wait()
}

// advance moves the fake clock, and lets all that is due by then happen.
func advance(by time.Duration) {
	time.Sleep(by)
	synctest.Wait()
}

// listener is a controller that notes each call from the pool.
type listener struct {
	mu    sync.Mutex
	calls []string
}

var eventNames = map[EventType]string{
	Added: "Added", Connected: "Connected", Disconnected: "Disconnected", Changed: "Changed", Removed: "Removed",
}

func listenTo(t *testing.T, p *Pool) *listener {
	t.Helper()
	l := &listener{}
	attached := p.Attach(t.Context(), Attachment{
		Watch:  func(link *Link) { l.note("Watch " + link.Name) },
		Forget: func(name string) { l.note("Forget " + name) },
		Resync: func(event Event) { l.note(eventNames[event.Type] + " " + event.Link.Name) },
	})
	if !attached {
		t.Fatal("Attach failed")
	}
	return l
}

func (l *listener) note(call string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call)
}

// take returns the calls that have come since it was last called.
func (l *listener) take() []string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.calls
	l.calls = nil
	return calls
}

func (l *listener) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := l.take(); !slices.Equal(got, want) {
		t.Errorf("the controller heard %q, want %q", got, want)
	}
}
