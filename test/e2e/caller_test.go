//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/echo"
	"pilotfish.dev/pilotfish/test/internal/fleet"
)

const (
	// sampleSize requests in a row all miss one endpoint of three about once in ten
	// million tries.
	sampleSize = 40

	// A steady load ends with its test, and lasts loadLimit at most.
	loadInterval = 20 * time.Millisecond
	loadLimit    = 5 * time.Minute

	// proxyLag outlasts the second for which kube-proxy may hold back a change.
	proxyLag = 2 * time.Second
)

// errNoAnswer is the failure of a request that a caller did send.
var errNoAnswer = errors.New("no answer")

// caller is a pod that sends requests.
type caller struct {
	member          *fleet.Member
	namespace, name string
}

// route is a caller, and an app that it calls through the Service of the same name.
type route struct {
	from *caller
	to   *app
}

func (r route) url() string { return "http://" + r.to.name }

// startCaller returns a pod in the tenant's namespace, once it runs.
func (tn *tenant) startCaller(t *testing.T, m *fleet.Member) *caller {
	t.Helper()
	c := &caller{member: m, namespace: tn.namespace, name: "caller"}
	// A new namespace gets the pod's ServiceAccount a moment later.
	eventually(t, "a caller to be admitted in "+m.Name, func(ctx context.Context) error {
		return m.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: c.name}, Spec: echoPod(m)})
	})
	eventually(t, "the caller in "+m.Name+" to run", func(ctx context.Context) error {
		_, err := c.get(ctx, fmt.Sprint("http://127.0.0.1:", echo.Port))
		return err
	})
	return c
}

// reach gives an app a Service at home, and waits until a new caller in some cluster gets the app's answers.
func (tn *tenant) reach(t *testing.T, from *fleet.Member, to *app, annotations map[string]string) route {
	t.Helper()
	url := tn.createService(t, to.name, annotations)
	r := route{tn.startCaller(t, from), to}
	r.from.awaitAnswers(t, url, to)
	return r
}

// address returns that of the caller's pod.
func (c *caller) address(t *testing.T) netip.Addr {
	t.Helper()
	var pod corev1.Pod
	must(t, c.member.Get(t.Context(), client.ObjectKey{Namespace: c.namespace, Name: c.name}, &pod))
	return netip.MustParseAddr(pod.Status.PodIP)
}

// order prepares a request to the pod itself, through its API server.
func (c *caller) order(path string, parameters map[string]string) rest.ResponseWrapper {
	return c.member.Clientset.CoreV1().Pods(c.namespace).ProxyGet("http", c.name, strconv.Itoa(echo.Port), path, parameters)
}

// get has the pod send one request, on a new connection and with no retry, and
// returns who answered.
func (c *caller) get(ctx context.Context, url string) (echo.Identity, error) {
	body, err := c.order(echo.RelayPath, map[string]string{echo.RelayParameter: url}).DoRaw(ctx)
	if err != nil {
		return echo.Identity{}, fmt.Errorf("reaching the caller: %w", err)
	}
	var result echo.Result
	if err := json.Unmarshal(body, &result); err != nil {
		return echo.Identity{}, err
	}
	if result.Failure != "" {
		return echo.Identity{}, fmt.Errorf("%w: %s", errNoAnswer, result.Failure)
	}
	return result.Identity, nil
}

// sample checks that a run of requests is answered by all the given pods, and no other.
func (c *caller) sample(ctx context.Context, url string, pods []echo.Identity) error {
	want, got := sets.New(pods...), sets.New[echo.Identity]()
	for range sampleSize {
		pod, err := c.get(ctx, url)
		if err != nil {
			return err
		}
		if !want.Has(pod) {
			return fmt.Errorf("%s answered", pod)
		}
		got.Insert(pod)
	}
	if silent := want.Difference(got); silent.Len() > 0 {
		return fmt.Errorf("%v did not answer", silent.UnsortedList())
	}
	return nil
}

// answering returns the pods that answer a run of requests to each of some URLs.
func (c *caller) answering(ctx context.Context, urls ...string) (sets.Set[echo.Identity], error) {
	pods := sets.New[echo.Identity]()
	for _, url := range slices.Repeat(urls, sampleSize) {
		pod, err := c.get(ctx, url)
		if err != nil {
			return nil, err
		}
		pods.Insert(pod)
	}
	return pods, nil
}

// awaitAnswers waits until requests are answered by all the apps' pods, and no other.
func (c *caller) awaitAnswers(t *testing.T, url string, apps ...*app) {
	t.Helper()
	c.awaitAnswersFrom(t, url, identities(t, apps...)...)
}

// awaitAnswersFrom is awaitAnswers for servers that are not a Deployment's.
func (c *caller) awaitAnswersFrom(t *testing.T, url string, pods ...echo.Identity) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s, called from %s, to lead to %v", url, c.member.Name, pods), func(ctx context.Context) error {
		return c.sample(ctx, url, pods)
	})
}

// checkAnswersStay checks that all the apps' pods answer, and no other, for as long as
// a change that was just written could take to show.
func (c *caller) checkAnswersStay(t *testing.T, url string, apps ...*app) {
	t.Helper()
	pods := identities(t, apps...)
	for end := time.Now().Add(proxyLag); time.Now().Before(end); {
		must(t, c.sample(t.Context(), url, pods))
	}
}

// sendSteadily sends requests until stop is called, and fails the test for each
// one that fails.
func (c *caller) sendSteadily(t *testing.T, url string) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), loadLimit)
	answers := map[echo.Identity]int{}
	var sender sync.WaitGroup
	sender.Go(func() {
		for ticks := time.Tick(loadInterval); ; <-ticks {
			switch pod, err := c.get(ctx, url); {
			case ctx.Err() != nil:
				return
			case err != nil:
				t.Errorf("a request from %s in %s failed at %s: %v", c.namespace, c.member.Name, time.Now().Format(time.StampMilli), err)
			default:
				answers[pod]++
			}
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		sender.Wait()
		t.Logf("answers under load: %v", answers)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Errorf("the load ended after %s, before the test did", loadLimit)
		}
	})
	t.Cleanup(stop)
	return stop
}
