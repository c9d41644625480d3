package reroute

import (
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

const (
	someWeights = "home=90, east=10"
	negStatus   = "cloud.google.com/neg-status"
	podNEG      = `{"network_endpoint_groups":{"80":"group"}}`
)

func withKey(svc *corev1.Service) *corev1.Service {
	svc = svc.DeepCopy()
	svc.Spec.Selector = labels.Merge(svc.Spec.Selector, parsePairs{api.SelectorWeighted: "true"})
	return svc
}

func withRequest(svc *corev1.Service) *corev1.Service {
	return annotated(svc, api.AnnotationGateway, "true")
}

func atGateway(svc *corev1.Service) *corev1.Service { return withKey(withRequest(svc)) }

func changed(svc *corev1.Service, change func(*corev1.Service)) *corev1.Service {
	svc = svc.DeepCopy()
	change(svc)
	return svc
}

// weighable is a Service as its author wrote it, and as it is stored before the controller asks for the gateway.
type weighable struct {
	namespace      settings.Mode
	written, plain *corev1.Service
}

func (w weighable) store(t *testing.T, manager string, old, sent *corev1.Service) *corev1.Service {
	t.Helper()
	return store(t, policy, Write{Old: old, New: sent, Manager: manager, Namespace: w.namespace})
}

func inEveryMode(t *testing.T, test func(*testing.T, weighable)) {
	t.Helper()
	written := newService(parsePairs{"app": "web", "tier": "db"}, parsePairs{api.AnnotationWeights: someWeights})
	for name, w := range map[string]weighable{
		"merge":                 {namespace: settings.Merge, written: written},
		"merge by its label":    {namespace: settings.Unset, written: changed(written, func(svc *corev1.Service) { svc.Labels = parsePairs{api.LabelMode: "merge"} })},
		"follow":                {namespace: settings.Follow, written: written},
		"reroute":               {namespace: settings.Reroute, written: written},
		"reroute with a regexp": {namespace: settings.Reroute, written: annotated(written, admiralty.AnnotationNoPrefix, "^tier=")},
		"reroute as written":    {namespace: settings.Reroute, written: written, plain: update(t, written, written)},
	} {
		t.Run(name, func(t *testing.T) {
			if w.plain == nil {
				w.plain = w.store(t, "kubectl", nil, w.written)
			}
			test(t, w)
		})
	}
}

func TestOnlyTheControllerMovesAServiceToTheGatewayAndBack(t *testing.T) {
	inEveryMode(t, func(t *testing.T, w weighable) {
		weighted := atGateway(w.plain)
		checkEqual(t, w.store(t, owner.FieldManager, w.plain, withRequest(w.plain)), weighted)
		checkEqual(t, w.store(t, owner.FieldManager, weighted, withKey(w.plain)), w.plain)

		for _, sent := range []*corev1.Service{w.written, w.plain, withKey(w.plain), withRequest(w.plain), weighted} {
			checkEqual(t, w.store(t, "kubectl", weighted, sent), weighted)
			checkEqual(t, w.store(t, "kubectl", w.plain, sent), w.plain)
		}
	})
}

func TestASavedWeightedServiceIsCreatedPlain(t *testing.T) {
	inEveryMode(t, func(t *testing.T, w weighable) {
		for _, manager := range []string{"kubectl", owner.FieldManager} {
			checkEqual(t, w.store(t, manager, nil, atGateway(w.plain)), w.store(t, manager, nil, w.plain))
		}
	})
}

func TestWhatTheWebhookMissedIsSettledByTheAnnotation(t *testing.T) {
	inEveryMode(t, func(t *testing.T, w weighable) {
		for missed, want := range map[*corev1.Service]*corev1.Service{withRequest(w.plain): atGateway(w.plain), withKey(w.plain): w.plain} {
			if policy.Settled(missed, w.namespace) {
				t.Errorf("selector %v with annotations %v passes for settled", missed.Spec.Selector, missed.Annotations)
			}
			checkEqual(t, w.store(t, owner.FieldManager, missed, missed), want)
			checkEqual(t, w.store(t, "kubectl", missed, missed), w.plain)
		}
	})
}

func TestAnEditMeansTheSameAtTheGateway(t *testing.T) {
	inEveryMode(t, func(t *testing.T, w weighable) {
		for _, edit := range []func(*corev1.Service){
			func(svc *corev1.Service) { svc.Spec.Selector["app"] = "new" },
			func(svc *corev1.Service) { svc.Spec.Selector = parsePairs{"zone": "a"} },
			func(svc *corev1.Service) { svc.Annotations[api.AnnotationWeights] = "east=1" },
			// The controller takes the key away, once our slices list the pods.
			func(svc *corev1.Service) { delete(svc.Annotations, api.AnnotationWeights) },
		} {
			for _, manager := range []string{"kubectl", "helm", owner.FieldManager} {
				weighted, want := atGateway(w.plain), w.store(t, manager, w.plain, changed(w.plain, edit))
				got := w.store(t, manager, weighted, changed(weighted, edit))
				checkEqual(t, got, atGateway(want))
				checkEqual(t, AuthorSelector(got), AuthorSelector(want))
				if IsRerouted(got) != IsRerouted(want) || IsTruncated(got) {
					t.Errorf("the key changes the form of %v", got.Spec.Selector)
				}
			}
		}
	})
}

func TestTheFormMovesUnderTheKey(t *testing.T) {
	rerouted := create(t, newService(parsePairs{"app": "web"}, nil))
	original := update(t, rerouted, annotated(rerouted, api.AnnotationSelector, "Original"))
	for from, to := range map[*corev1.Service]*corev1.Service{rerouted: original, original: rerouted} {
		sent := annotated(atGateway(from), api.AnnotationSelector, string(StoredForm(to)))
		checkEqual(t, store(t, policy, Write{Old: atGateway(from), New: sent, Manager: owner.FieldManager, Namespace: settings.Reroute}), atGateway(to))
	}
	if plan := PlanFor(atGateway(rerouted), settings.Reroute, []*pods.Pod{proxy(t, "app=web")}); len(plan.Proxies) != 1 || !plan.Problem.None() {
		t.Errorf("the plan is %+v, want one for the proxy pod", plan)
	}
}

func TestAnAppliedExportStillDropsAKey(t *testing.T) {
	applied := func(svc *corev1.Service, selector string) *corev1.Service {
		return annotated(svc, corev1.LastAppliedConfigAnnotation, `{"spec":{"selector":{`+selector+`,"pilotfish.dev/weighted":"true"}}}`)
	}
	old := atGateway(create(t, applied(newService(parsePairs{"app": "web", "tier": "db"}, nil), `"app":"web","tier":"db"`)))
	sent := applied(old, `"app":"web"`)
	sent.Spec.Selector["app"] = "web"
	checkEqual(t, update(t, old, sent).Spec.Selector, parsePairs{m + "app": "web", api.SelectorWeighted: "true"})
}

func TestLeavingDropsTheKeyAtOnce(t *testing.T) {
	inEveryMode(t, func(t *testing.T, w weighable) {
		weighted := atGateway(w.plain)
		for _, manager := range []string{"kubectl", owner.FieldManager} {
			checkEqual(t, store(t, policy, Write{Old: weighted, New: weighted, Manager: manager, Namespace: settings.Off}), w.written)
			for _, leave := range []func(*corev1.Service){
				func(svc *corev1.Service) { svc.Labels = parsePairs{api.LabelMode: "off"} },
				func(svc *corev1.Service) { svc.Labels = parsePairs{admiralty.LabelParentUID: "uid"} },
				func(svc *corev1.Service) { svc.Spec.Type = corev1.ServiceTypeExternalName },
				func(svc *corev1.Service) {
					maps.DeleteFunc(svc.Spec.Selector, func(key, _ string) bool { return key != api.SelectorWeighted })
				},
			} {
				checkEqual(t, w.store(t, manager, weighted, changed(weighted, leave)), w.store(t, manager, w.plain, changed(w.plain, leave)))
			}
		}
	})
}

func TestConflictsWithWeights(t *testing.T) {
	for want, conflict := range map[string]func(*corev1.Service){
		"headless": func(svc *corev1.Service) { svc.Spec.ClusterIP = corev1.ClusterIPNone },
		"Failover": func(svc *corev1.Service) { svc.Annotations[api.AnnotationTraffic] = "failover" },
		"internalTrafficPolicy": func(svc *corev1.Service) {
			svc.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
		},
		"externalTrafficPolicy": func(svc *corev1.Service) { svc.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal },
		"SCTP": func(svc *corev1.Service) {
			svc.Spec.Ports = []corev1.ServicePort{{Port: 9, Protocol: corev1.ProtocolSCTP}}
		},
		"targets pods": func(svc *corev1.Service) { svc.Annotations["alb.ingress.kubernetes.io/target-type"] = "ip" },
	} {
		t.Run(want, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, w weighable) {
				byDefault := changed(w.plain, func(svc *corev1.Service) { delete(svc.Annotations, api.AnnotationWeights) })
				both, conflicting := changed(w.plain, conflict), changed(byDefault, conflict)
				for _, old := range []*corev1.Service{nil, w.plain, atGateway(w.plain), conflicting, annotated(conflicting, api.AnnotationWeights, "None")} {
					if _, err := policy.Decide(Write{Old: old, New: both, Namespace: w.namespace}); err == nil || !strings.Contains(err.Error(), want) {
						t.Errorf("error %v, want %q in it", err, want)
					}
				}
				// A conflict that is stored, or is with the namespace's default, is not refused, and never has the key.
				shifted := annotated(both, api.AnnotationWeights, "east=1")
				checkEqual(t, w.store(t, "kubectl", atGateway(both), shifted), shifted)
				checkEqual(t, w.store(t, "kubectl", atGateway(byDefault), atGateway(conflicting)), conflicting)
				checkEqual(t, w.store(t, owner.FieldManager, conflicting, withRequest(conflicting)), conflicting)
				store(t, policy, Write{New: both, Namespace: settings.Off})
			})
		})
	}
}

func TestAConflictThatAnotherControllerRecordsIsNotRefused(t *testing.T) {
	plain := newService(parsePairs{"app": "web"}, nil)
	weighed := annotated(plain, api.AnnotationWeights, someWeights)
	for key, value := range map[string]string{negStatus: podNEG, admiralty.AnnotationOriginalSelector: "app=web"} {
		recorded := annotated(weighed, key, value)
		checkEqual(t, store(t, policy, Write{Old: atGateway(weighed), New: atGateway(recorded), Namespace: settings.Merge}), recorded)
		if _, err := policy.Decide(Write{Old: annotated(plain, key, value), New: recorded, Namespace: settings.Merge}); err == nil {
			t.Errorf("weights were accepted on a Service with %s", key)
		}
	}
}

func TestSkippingDoesNotWaitForTheGateway(t *testing.T) {
	written := newService(parsePairs{"app": "web"}, nil)
	followed := store(t, Policy{}, Write{New: written, Namespace: settings.Follow})
	for _, state := range []func(*corev1.Service) *corev1.Service{withKey, withRequest, atGateway} {
		annotations, ok := Policy{}.SkipOnly(state(written), settings.Follow)
		if !ok {
			t.Errorf("with selector %v, the controller may not write the annotation", state(written).Spec.Selector)
		}
		checkEqual(t, annotations, state(followed).Annotations)
	}
}
