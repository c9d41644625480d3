package apply

import (
	"math/rand/v2"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/endpoints"
	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// checkEachField sets one field of a type at a time, so that a field which Kubernetes adds cannot be overlooked.
func checkEachField[T any](t *testing.T, same func(a, b T) bool) {
	t.Helper()
	var zero, changed T
	var visit func(reflect.Value)
	visit = func(parent reflect.Value) {
		for field, value := range parent.Fields() {
			switch kind := field.Type; kind.Kind() {
			case reflect.Struct:
				visit(value)
				continue
			case reflect.Pointer:
				value.Set(reflect.New(kind.Elem()))
			case reflect.Slice:
				value.Set(reflect.MakeSlice(kind, 1, 1))
			case reflect.Map:
				value.Set(reflect.ValueOf(map[string]string{"a": "b"}))
			default:
				value.SetString("a")
			}
			if same(zero, changed) || !same(changed, changed) || equality.Semantic.DeepEqual(zero, changed) {
				t.Errorf("field %s of %T is not compared", field.Name, zero)
			}
			value.SetZero()
		}
	}
	visit(reflect.ValueOf(&changed).Elem())
}

func TestEveryFieldIsCompared(t *testing.T) {
	checkEachField(t, sameOwner)
	checkEachField(t, samePort)
	checkEachField(t, sameEndpoint)
}

func TestASliceSurelyMatchesOnlyIfMergingChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pairs := func() map[string]string {
		drawn := map[string]string{}
		for _, key := range []string{"a", "b"} {
			if random.IntN(4) == 0 {
				drawn[key] = []string{"", "x"}[random.IntN(2)]
			}
		}
		return drawn
	}
	draw := func() (*template, endpoints.Slice) {
		svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: pairs()}}
		return templateFor(svc, owner.Imported, thisHome), endpoints.Slice{Name: "web-1", Labels: pairs(), Annotations: pairs()}
	}
	matched := 0
	for range 5000 {
		earlier, was := draw()
		now, wanted := draw()
		_, sample := draw()
		stored := earlier.merge(&discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Labels: pairs()}}, was)
		if now.merge(nil, sample); now.surelyMatches(stored, wanted) {
			if matched++; !sameSlice(stored, now.merge(stored, wanted)) {
				t.Fatalf("%v is taken for %v", stored.ObjectMeta, now.merge(stored, wanted).ObjectMeta)
			}
		}
	}
	if matched == 0 {
		t.Error("no slice surely matched")
	}
}
