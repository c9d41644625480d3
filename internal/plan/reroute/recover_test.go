package reroute

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

// edit returns a write that changes nothing but the selector of a Service that
// was rerouted from app=web,tier=db.
func edit(t *testing.T, exempt, arrives string) Edit {
	t.Helper()
	old, err := rerouted(parse(t, "app=web,tier=db"), exempt)
	if err != nil {
		t.Fatal(err)
	}
	sent := old.DeepCopy()
	sent.Spec.Selector = parse(t, arrives)
	return Edit{Old: old, New: sent}
}

func checkRecovered(t *testing.T, e Edit, want string) (mergerKeys string) {
	t.Helper()
	got := e.recover()
	if diff := cmp.Diff(parse(t, want), got.selector); diff != "" {
		t.Errorf("author's selector (-want +got):\n%s", diff)
	}
	return strings.Join(sets.List(got.mergerKeys), ",")
}

func TestRecoverFromPlainWrites(t *testing.T) {
	for _, tc := range []struct{ name, arrives, want string }{
		{"replaced", "app=new", "app=new"},
		{"a value patched", "M/app=web,M/tier=db,app=new", "app=new,tier=db"},
		{"a key added", "M/app=web,M/tier=db,zone=a", "app=web,tier=db,zone=a"},
		{"a rerouted key edited", "M/app=new,M/tier=db", "app=new,tier=db"},
		{"a rerouted key removed", "M/app=web", "app=web"},
		{"the selector removed", "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			checkRecovered(t, edit(t, "", tc.arrives), tc.want)
		})
	}
}

func TestRecoverFromClientSideApply(t *testing.T) {
	const stored = "M/app=web,M/tier=db"
	for _, tc := range []struct{ name, previous, current, arrives, want string }{
		{"unchanged", "app=web,tier=db", "app=web,tier=db", stored + ",app=web,tier=db", "app=web,tier=db"},
		{"a key dropped", "app=web,tier=db", "app=web", stored + ",app=web", "app=web"},
		{"every key replaced", "app=web,tier=db", "zone=a", stored + ",zone=a", "zone=a"},
		{"another writer's key stays", "app=web", "app=new", stored + ",app=new", "app=new,tier=db"},
		{"set-last-applied", "app=web,tier=db", "app=web", stored, "app=web,tier=db"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			e := edit(t, "", tc.arrives)
			for svc, selector := range map[*corev1.Service]string{e.Old: tc.previous, e.New: tc.current} {
				manifest, err := json.Marshal(service(parse(t, selector), nil))
				if err != nil {
					t.Fatal(err)
				}
				svc.Annotations[corev1.LastAppliedConfigAnnotation] = string(manifest)
			}
			checkRecovered(t, e, tc.want)
		})
	}
}

func TestRecoverFromAMerger(t *testing.T) {
	const stored = "M/app=web,M/tier=db"
	for _, tc := range []struct{ name, exempt, recorded, arrives, want, wantRecorded string }{
		{"unchanged", "", "app,tier", stored + ",app=web,tier=db", "app=web,tier=db", "app,tier"},
		{"a key dropped", "", "app,tier", stored + ",app=web", "app=web", "app"},
		{"another writer's key stays", "", "app", stored + ",app=new", "app=new,tier=db", "app"},
		{"server-side", "", "app,tier", "zone=a", "zone=a", "zone"},
		{"no manifest", "", "app,tier", stored, "app=web,tier=db", "app,tier"},
		{"an exempt key is not sent, and stays", "^tier=", "app,tier", "M/app=web,tier=db,app=web", "app=web,tier=db", "app,tier"},
		{"an exempt key dropped", "^tier=", "app,tier", "M/app=web,app=web", "app=web", "app"},
		{"no manifest, with an exempt key", "^tier=", "app,tier", "M/app=web,tier=db", "app=web,tier=db", "app,tier"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			e := edit(t, tc.exempt, tc.arrives)
			e.Old.Annotations[api.AnnotationMergedKeys], e.ByMerger = tc.recorded, true
			if got := checkRecovered(t, e, tc.want); got != tc.wantRecorded {
				t.Errorf("the merger's keys are %q, want %q", got, tc.wantRecorded)
			}
		})
	}
}

func TestRecoverAcrossAChangeOfRegexp(t *testing.T) {
	for name, arrives := range map[string]string{
		"as the client sent it":      "M/app=web,tier=db",
		"as an earlier call left it": "M/app=web,M/tier=db",
	} {
		t.Run(name, func(t *testing.T) {
			e := edit(t, "^tier=", arrives)
			delete(e.New.Annotations, admiralty.AnnotationNoPrefix)
			checkRecovered(t, e, "app=web,tier=db")
		})
	}
}
