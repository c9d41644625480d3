package reroute

import (
	"fmt"
	"maps"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

type pairs = map[string]string

// parse reads "k=v,k=v", in which M/ stands for Admiralty's prefix.
func parse(t *testing.T, text string) pairs {
	t.Helper()
	parsed, err := labels.ConvertSelectorToLabelsMap(strings.ReplaceAll(text, "M/", admiralty.Prefix))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func service(selector, annotations pairs) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Spec: corev1.ServiceSpec{Selector: selector}}
}

// rerouted returns a Service as it is stored after a rewrite.
func rerouted(author pairs, exempt string) (*corev1.Service, error) {
	annotations := pairs{admiralty.AnnotationNoPrefix: exempt, admiralty.AnnotationOriginalSelector: labels.Set(author).String()}
	selector, err := Rewrite(author, annotations)
	return service(selector, annotations), err
}

func TestRewrite(t *testing.T) {
	for _, tc := range []struct{ name, author, exempt, want string }{
		{"plain keys", "app=web,tier=", "", "M/app=web,M/tier="},
		{"a key with a domain", "app.kubernetes.io/name=web", "", "M/name=web"},
		{"already rerouted", "M/app=web", "", "M/app=web"},
		{"keys that collapse and agree", "name=a,app.kubernetes.io/name=a", "", "M/name=a"},
		{"exempt by key", "app=web,tier=db", "^tier=", "M/app=web,tier=db"},
		{"exempt by value", "app=web,tier=db", "=web$", "app=web,M/tier=db"},
		{"the regexp is not anchored", "app=web,frontier=x", "tier", "M/app=web,frontier=x"},
		{"an exemption avoids a collision", "name=a,app.kubernetes.io/name=b", "^name=", "name=a,M/name=b"},
	} {
		got, err := Rewrite(parse(t, tc.author), pairs{admiralty.AnnotationNoPrefix: tc.exempt})
		if diff := cmp.Diff(parse(t, tc.want), got); err != nil || diff != "" {
			t.Errorf("%s: error %v, selector (-want +got):\n%s", tc.name, err, diff)
		}
	}
}

func TestRewriteRefuses(t *testing.T) {
	for _, tc := range []struct{ name, author, exempt, want string }{
		{"a collision, naming both keys", "name=a,app.kubernetes.io/name=b", "", `"app.kubernetes.io/name" and "name"`},
		{"a collision, naming the way out", "name=a,M/name=b", "", "pilotfish.dev/mode=off"},
		{"a bad regexp", "app=web", "tier=(", "must be a Go regular expression"},
		{"a huge regexp", "app=web", strings.Repeat("a", maxRegexpBytes+1), "the limit is 4096"},
		{"a short regexp that compiles to a huge one", "app=web", strings.Repeat("a{1000}", 17), "in place of {n}"},
	} {
		if _, err := Rewrite(parse(t, tc.author), pairs{admiralty.AnnotationNoPrefix: tc.exempt}); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: error %v, want %q in it", tc.name, err, tc.want)
		}
	}
}

func TestAuthor(t *testing.T) {
	for _, tc := range []struct{ name, stored, saved, want string }{
		{"rerouted", "M/name=web", "app.kubernetes.io/name=web", "app.kubernetes.io/name=web"},
		{"edited under the rerouted key", "M/app=new", "app=old", "app=new"},
		{"edited under the author's key", "M/app=old,app=new", "app=old", "app=new"},
		{"a key removed", "M/app=web", "app=web,tier=db", "app=web"},
		{"a key with no saved origin", "M/app=web,M/tier=db", "app=web", "app=web,M/tier=db"},
		{"collapsed by Admiralty", "M/name=a", "name=a,x.io/name=b", "name=a,x.io/name=b"},
		{"a damaged original", "M/app=web", "app", "M/app=web"},
	} {
		got := AuthorSelector(service(parse(t, tc.stored), pairs{admiralty.AnnotationOriginalSelector: tc.saved}))
		if diff := cmp.Diff(parse(t, tc.want), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}

// checkLaws tests what must hold for every selector that can be rerouted, and
// reports whether this one can.
func checkLaws(t *testing.T, author pairs, exempt string) bool {
	t.Helper()
	argument := maps.Clone(author)
	svc, err := rerouted(argument, exempt)
	if err != nil {
		return false
	}
	untouched := svc.DeepCopy()
	twice, err := Rewrite(svc.Spec.Selector, svc.Annotations)
	if err != nil || !maps.Equal(twice, svc.Spec.Selector) {
		t.Errorf("%v under %q: once gives %v, twice gives %v and error %v", author, exempt, svc.Spec.Selector, twice, err)
	}
	if restored := AuthorSelector(svc); !maps.Equal(restored, author) {
		t.Errorf("%v under %q is restored as %v", author, exempt, restored)
	}
	for name, old := range map[string]*corev1.Service{"an empty patch": svc, "a backup": {}} {
		if recovered := (Edit{Old: old, New: svc}).recover().selector; !maps.Equal(recovered, author) {
			t.Errorf("%v under %q is recovered from %s as %v", author, exempt, name, recovered)
		}
	}
	if !maps.Equal(argument, author) || !cmp.Equal(svc, untouched) {
		t.Errorf("%v under %q: an argument was changed", author, exempt)
	}
	return true
}

// sample draws from few keys and values, so that keys often collapse.
type sample struct {
	author pairs
	exempt string
}

// Generate implements quick.Generator.
func (sample) Generate(random *rand.Rand, _ int) reflect.Value {
	pick := func(from ...string) string { return from[random.Intn(len(from))] }
	drawn := sample{pairs{}, pick("", "", "^tier=", "name", "=a$", "^x.io/", "admiralty", ".")}
	for range 1 + random.Intn(5) {
		drawn.author[pick("", "", "x.io/", admiralty.Prefix)+pick("app", "name", "tier")] = pick("a", "a", "b", "")
	}
	return reflect.ValueOf(drawn)
}

func TestRewriteLaws(t *testing.T) {
	const samples = 2000
	accepted := 0
	lawful := func(s sample) bool {
		if checkLaws(t, s.author, s.exempt) {
			accepted++
		}
		return !t.Failed()
	}
	if err := quick.Check(lawful, &quick.Config{MaxCount: samples, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Fatal(err)
	}
	if accepted < samples/2 {
		t.Errorf("only %d of %d samples could be rerouted, which proves too little", accepted, samples)
	}
}

func FuzzRewrite(f *testing.F) {
	f.Add("app=web,tier=db", "^tier=")
	f.Add("name=a,app.kubernetes.io/name=a", "")
	f.Add("app=a,"+admiralty.Prefix+"app=a", "=a$")
	f.Fuzz(func(t *testing.T, selector, exempt string) {
		if author, err := labels.ConvertSelectorToLabelsMap(selector); err == nil {
			checkLaws(t, author, exempt)
		}
	})
}

func TestACostlyRegexpIsNeverRunOnALongSelector(t *testing.T) {
	costly := pairs{admiralty.AnnotationNoPrefix: strings.Repeat("(.?){1000}", 5) + "x"}
	long := pairs{}
	for n := range 5000 {
		long[fmt.Sprint("key-", n)] = "value"
	}
	if _, err := Rewrite(pairs{"app": "web"}, costly); err != nil {
		t.Errorf("a short selector was refused: %v", err)
	}
	if _, err := Rewrite(long, costly); err == nil || !strings.Contains(err.Error(), "shorten either") {
		t.Errorf("a long selector gave %v", err)
	}
}

// AuthorSelector infers from the stored selector what the regexp exempted. Running the regexp must agree.
func TestAuthorAgreesWithTheRegexp(t *testing.T) {
	random := rand.New(rand.NewSource(3))
	keys := []string{"app", "a.io/app", "b.io/app", admiralty.Prefix + "app", "tier", "a.io/tier"}
	compared := 0
	for range 2000 {
		author := pairs{}
		for range 1 + random.Intn(4) {
			author[keys[random.Intn(len(keys))]] = []string{"x", "y"}[random.Intn(2)]
		}
		exempt := []string{"", "^app=", "=x$", "^a.io/", "tier", "."}[random.Intn(6)]
		svc, err := rerouted(author, exempt)
		if err != nil {
			continue
		}
		compared++
		if got := AuthorSelector(svc); !maps.Equal(got, author) {
			t.Fatalf("%v under %q is stored as %v, and read as %v", author, exempt, svc.Spec.Selector, got)
		}
	}
	if compared < 1000 {
		t.Errorf("only %d selectors could be rerouted", compared)
	}
}
