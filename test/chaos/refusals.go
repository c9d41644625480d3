package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/policy"
)

// Each fault here strikes the canaries, and also a namespace that is being edited at random.

// refusalCodes include 404 and 409, which look like the answers to a write from a cache that lags.
var refusalCodes = []int32{
	http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusConflict,
	http.StatusUnprocessableEntity, http.StatusInternalServerError,
}

// enforce applies a rule in one namespace of one cluster.
func (r *rig) enforce(cluster, namespace string, rule policy.Rule) trouble {
	rule.Namespace = namespace
	return func(ctx context.Context) (remedy, error) {
		enforced, err := policy.Enforce(ctx, r.clusters[cluster], rule)
		return enforced.Lift, err
	}
}

// enforceAnywhere applies a rule in one of the namespaces that are being edited.
func (r *rig) enforceAnywhere(random *rand.Rand, rule policy.Rule) trouble {
	return r.enforce(pick(random, clusterNames...), pick(random, namespaces...), rule)
}

func refuseSlices(operation policy.Operation) injector {
	return func(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
		rule := policy.Rule{
			Resource: "endpointslices", Operations: []policy.Operation{operation}, Action: policy.Refuse(pick(random, refusalCodes...)),
		}
		o := ordeal{route: steadyRoute(random), lasts: loopTime, blocksNewEndpoints: operation == policy.Create}
		o.troubles = []trouble{r.enforce(o.receiver, canary, rule), r.enforceAnywhere(random, rule)}
		if operation != policy.Update { // A slice that cannot be updated is replaced, which leaves nothing to report.
			o.reported = policy.Refusal
		}
		return r.undergo(ctx, o, meanwhile)
	}
}

func refuseServices(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	rule := policy.Rule{
		Resource: "services", Operations: []policy.Operation{policy.Create, policy.Update, policy.Delete},
		Action: policy.Refuse(pick(random, refusalCodes...)),
	}
	return r.undergo(ctx, ordeal{
		route:    steadyRoute(random),
		troubles: []trouble{r.enforce(west, canary, rule), r.enforceAnywhere(random, rule), r.touchCanary},
		lasts:    loopTime, reported: policy.Refusal,
	}, meanwhile)
}

// fillQuotas limits only Services in the busy namespace. A quota on slices there would make
// Kubernetes' own controller back off for minutes.
func fillQuotas(ctx context.Context, r *rig, random *rand.Rand, meanwhile func()) error {
	way := steadyRoute(random)
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: pick(random, namespaces...), Name: "probe"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}
	return r.undergo(ctx, ordeal{
		route: way,
		troubles: []trouble{
			r.fullQuota(way.receiver, "count/endpointslices.discovery.k8s.io", handWrittenSlice(r.nextAddress())),
			r.fullQuota(pick(random, clusterNames...), "count/services", svc),
		},
		lasts: loopTime, blocksNewEndpoints: true, reported: "exceeded quota",
	}, meanwhile)
}

// fullQuota lets no further object like probe be made in its namespace. It writes the quota's
// status itself, because no quota controller runs.
func (r *rig) fullQuota(cluster string, counted corev1.ResourceName, probe client.Object) trouble {
	return func(ctx context.Context) (remedy, error) {
		c, none := r.clusters[cluster], corev1.ResourceList{counted: resource.MustParse("0")}
		quota := &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: probe.GetNamespace(), GenerateName: "full-"},
			Spec:       corev1.ResourceQuotaSpec{Hard: none},
		}
		if err := c.Create(ctx, quota); err != nil {
			return nil, err
		}
		quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
		if err := c.Status().Update(ctx, quota); err != nil {
			return nil, err
		}
		lift := func(ctx context.Context) error { return c.Delete(ctx, quota) }
		return lift, r.await(ctx, patience, "the quota to hold", func(ctx context.Context) error {
			fresh, _ := probe.DeepCopyObject().(client.Object) // A dry run fills in the object that it is given.
			if err := c.Create(ctx, fresh, client.DryRunAll); !apierrors.IsForbidden(err) {
				return errors.Join(errors.New("a dry run is not forbidden"), err)
			}
			return nil
		})
	}
}
