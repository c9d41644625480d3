package apply

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"pilotfish.dev/pilotfish/internal/kube/owner"
)

// preferClose is the only trafficDistribution that Kubernetes 1.31 to 1.33 accept. It means the same as
// PreferSameZone, which is also what PreferSameNode falls back to.
const preferClose = "PreferClose"

// lacksDistribution reports whether a write failed because the server does not know the Service's trafficDistribution.
// The server's version would not tell, since a feature gate decides.
func lacksDistribution(err error, svc *corev1.Service) bool {
	cause, unsupported := apierrors.StatusCause(err, metav1.CauseTypeFieldValueNotSupported)
	return unsupported && cause.Field == "spec.trafficDistribution" && hasNewerDistribution(svc)
}

func hasNewerDistribution(svc *corev1.Service) bool {
	return ptr.Deref(svc.Spec.TrafficDistribution, preferClose) != preferClose
}

// forOlderCluster returns a merged Service with preferClose, and with a record of the value that this stands for.
// The record spares the server a refused write on every pass.
func forOlderCluster(svc *corev1.Service) *corev1.Service {
	if !hasNewerDistribution(svc) {
		return svc
	}
	older := svc.DeepCopy()
	r := owner.RecordOf(older.ObjectMeta)
	r.RefusedDistribution, older.Spec.TrafficDistribution = *svc.Spec.TrafficDistribution, new(preferClose)
	r.Store(&older.ObjectMeta)
	return older
}

// canonicalRanges rewrites ranges such as 192.0.2.7/24, which Kubernetes refuses from 1.36 on, as the networks that
// earlier versions take them for.
func canonicalRanges(ranges []string) (canonical []string) {
	for _, text := range ranges {
		if _, network, err := netutils.ParseCIDRSloppy(strings.TrimSpace(text)); err == nil {
			text = network.String()
		}
		canonical = append(canonical, text)
	}
	return canonical
}
