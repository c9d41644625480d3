package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
)

// clockSkew is the slack in comparisons of time. It allows for an error in this machine's clock, and for a change of leader.
const clockSkew = 30 * time.Second

func (c checker) namespaceLabels(ctx context.Context) []Finding {
	var namespaces corev1.NamespaceList
	if err := c.Client.List(ctx, &namespaces); err != nil {
		return []Finding{NamespaceLabels.unable("list namespaces", err)}
	}
	var findings []Finding
	optedIn, exists := 0, sets.New[string]()
	for i := range namespaces.Items {
		namespace := &namespaces.Items[i]
		exists.Insert(namespace.Name)
		if settings.NamespaceMode(namespace, c.Namespace).OptsIn() {
			optedIn++
		}
		for _, warning := range settings.StoredNamespaceWarnings(namespace, c.Namespace) {
			cure := "correct or remove it: kubectl edit namespace " + namespace.Name
			findings = append(findings, NamespaceLabels.fail(warning, cure).about(namespace.Name))
		}
	}
	for _, cluster := range c.Links {
		absent := slices.DeleteFunc(slices.Clone(cluster.Spec.Namespaces), exists.Has)
		if len(absent) > 0 {
			findings = append(findings, NamespaceLabels.warn("the link names namespaces that this cluster does not have: "+abridge(absent),
				"create them, or correct the names: kubectl edit remotecluster "+cluster.Name).about(cluster.Name))
		}
	}
	return NamespaceLabels.orPass(findings, fmt.Sprintf("no label or setting is mistyped here; %d of %d namespaces have opted in",
		optedIn, len(namespaces.Items)))
}

// readable finds the custom resources that their CRD's schema accepted, but that Pilotfish cannot decode.
func (c checker) readable(ctx context.Context) []Finding {
	flaws, err := c.FlawsAtHome(ctx, metav1.NamespaceAll)
	for _, cluster := range c.Links {
		flaws = append(flaws, cluster.Flaws...)
	}
	var findings []Finding
	for _, flaw := range flaws {
		findings = append(findings, Readable.fail(splitCure(flaw.Message)).about(flaw.Object))
	}
	if err != nil {
		findings = append(findings, Readable.unable("read every custom resource", err))
	}
	return Readable.orPass(findings, "every custom resource that you may list can be decoded")
}

// finalizers finds the objects that one of our finalizers has held for longer than a running controller would wait.
func (c checker) finalizers(ctx context.Context) []Finding {
	var findings []Finding
	var longestGrace time.Duration
	for _, cluster := range c.Links {
		longestGrace = max(longestGrace, cluster.GracePeriod())
		if finding, stuck := c.checkDeletion(cluster.Link, api.FinalizerLink, max(cluster.GracePeriod(), topology.MaxCleanup)); stuck {
			findings = append(findings, finding.about("remotecluster/"+cluster.Name))
		}
	}
	var services metav1.PartialObjectMetadataList
	services.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ServiceList"))
	if err := c.Client.List(ctx, &services); err != nil {
		return append(findings, Finalizers.unable("list Services in all namespaces", err))
	}
	for i := range services.Items {
		svc := &services.Items[i]
		if finding, stuck := c.checkDeletion(svc, api.FinalizerFollow, longestGrace); stuck {
			findings = append(findings, finding.about(svc.Namespace+"/"+svc.Name))
		}
	}
	return Finalizers.orPass(findings, "no deletion is stuck on one of Pilotfish's finalizers")
}

func (c checker) checkDeletion(object metav1.Object, finalizer string, wait time.Duration) (finding Finding, stuck bool) {
	deleted := object.GetDeletionTimestamp()
	if deleted == nil || !slices.Contains(object.GetFinalizers(), finalizer) {
		return finding, false
	}
	age := c.Now.Sub(deleted.Time)
	finding = Finalizers.fail(fmt.Sprintf("%s has held its deletion for %s", finalizer, duration.HumanDuration(age)),
		"get Pilotfish running, and it removes the finalizer; if Pilotfish is gone for good, run kubectl pilotfish uninstall")
	return finding, age > cmp.Or(c.stuckAfter, wait+clockSkew)
}
