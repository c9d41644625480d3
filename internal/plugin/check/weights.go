package check

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// weights checks that the Services which lead to this cluster's gateway can outlast one of its pods. A Service whose
// weights are not in effect is a finding of the check Services.
func (s sharing) weights(ctx context.Context, shared []survey.Trace) []Finding {
	var weighted []string
	for _, t := range shared {
		if t.Service != nil && settings.IsWeighted(t.Service) {
			weighted = append(weighted, t.Key.String())
		}
	}
	if len(weighted) == 0 {
		return nil
	}
	key := client.ObjectKey{Namespace: s.Namespace, Name: tunnel.Name}
	var deployment appsv1.Deployment
	switch err := s.Client.Get(ctx, key, &deployment); {
	case apierrors.IsNotFound(err):
		return []Finding{Weights.warn(fmt.Sprintf("every connection to %s goes to the gateway, and there is no Deployment %s", abridge(weighted), key),
			"upgrade the chart with the value gateway.enabled=true")}
	case err != nil:
		return []Finding{Weights.unable("read Deployment "+key.String(), err)}
	default:
		return []Finding{checkSpareReplica(&deployment, weighted)}
	}
}

func checkSpareReplica(deployment *appsv1.Deployment, weighted []string) Finding {
	ready, wanted := deployment.Status.ReadyReplicas, ptr.Deref(deployment.Spec.Replicas, 1)
	depends := "every connection to " + abridge(weighted) + " goes to the gateway"
	const risk = ", so they fail for a moment if one pod stops"
	switch {
	case wanted < 2:
		return Weights.warn(depends+", which has no second replica"+risk, addReplicas)
	case ready < 2:
		return Weights.warn(fmt.Sprintf("%s, and %d of its %d replicas are ready%s", depends, ready, wanted, risk),
			seeGatewayPods(deployment.Namespace))
	default:
		return Weights.pass(fmt.Sprintf("%s, which has %d ready replicas", depends, ready))
	}
}
