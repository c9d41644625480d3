package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/remote"
)

// features are what decides which permissions the controller needs at home.
type features struct {
	namespace                                    string
	multiClusterServices, elects, securesMetrics bool
	// ownCertificate names the Secret of a self-managed certificate, and is empty for any other.
	ownCertificate string
	openShift      bool
}

// homeNeeds returns the permissions that the controller needs at home. A test keeps them equal to the chart's roles.
func homeNeeds(f features) []permission {
	ours, mcs := v1alpha1.GroupVersion.Group, mcsv1beta1.GroupName
	may := func(group, resource string, verbs ...string) []permission {
		return permission{group: group, resource: resource}.each(verbs...)
	}
	mayHere := func(group, resource, name string, verbs ...string) []permission {
		return permission{group: group, resource: resource, name: name, namespace: f.namespace}.each(verbs...)
	}
	all := slices.Concat(
		may(corev1.GroupName, "services", "get", "list", "watch", "create", "patch", "delete"),
		may(corev1.GroupName, "services/status", "patch"),
		may(corev1.GroupName, "namespaces", "get", "list", "watch"),
		may(corev1.GroupName, "pods", "list", "watch"),
		may(corev1.GroupName, "nodes", "list", "watch"),
		may(discoveryv1.GroupName, "endpointslices", "get", "list", "watch", "create", "update", "delete"),
		may(eventsv1.GroupName, "events", "create", "patch"),
		may(ours, "remoteclusters", "get", "list", "watch", "patch"),
		may(ours, "externalworkloads", "list", "watch"),
		may(ours, "servicesets", "list", "watch"),
		may(ours, "remoteclusters/status", "patch"),
		may(ours, "externalworkloads/status", "patch"),
		may(ours, "servicesets/status", "patch"),
		mayHere(corev1.GroupName, "secrets", "", "list", "watch"),
		mayHere(corev1.GroupName, "configmaps", "pilotfish-addresses", "get", "patch"))
	if f.multiClusterServices {
		all = slices.Concat(all,
			may(mcs, "serviceexports", "list", "watch"),
			may(mcs, "serviceimports", "list", "watch", "create", "patch", "delete"),
			may(mcs, "serviceexports/status", "patch"),
			may(mcs, "serviceimports/status", "patch"))
	}
	if f.elects {
		all = slices.Concat(all,
			mayHere(coordinationv1.GroupName, "leases", "", "create"),
			mayHere(coordinationv1.GroupName, "leases", survey.InstallName, "get", "update"))
	}
	if f.securesMetrics {
		all = slices.Concat(all,
			may(authenticationv1.GroupName, "tokenreviews", "create"), may(authorizationv1.GroupName, "subjectaccessreviews", "create"))
	}
	if f.ownCertificate != "" {
		configuration := permission{group: admissionregistrationv1.GroupName, resource: "mutatingwebhookconfigurations", name: survey.InstallName}
		all = slices.Concat(all,
			configuration.each("get", "list", "watch", "patch"), mayHere(corev1.GroupName, "secrets", f.ownCertificate, "get", "create", "patch"))
	}
	if f.openShift {
		all = append(all, restrictedSlices)
	}
	return all
}

// deployment checks what the controller's Deployment gives it: an account, and an environment.
func (c checker) deployment(ctx context.Context) []Finding {
	var deployment appsv1.Deployment
	switch err := c.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: survey.InstallName}, &deployment); {
	case apierrors.IsNotFound(err):
		return nil // The controller check reports that.
	case err != nil:
		return []Finding{Permissions.unable("read the Deployment, to find the controller's account", err).about(c.Home.Name)}
	}
	pod := deployment.Spec.Template.Spec
	account := client.ObjectKey{Namespace: c.Namespace, Name: cmp.Or(pod.ServiceAccountName, "default")}
	return append(c.homePermissions(ctx, account), c.proxy(ctx, pod)...)
}

func (c checker) homePermissions(ctx context.Context, account client.ObjectKey) []Finding {

	f := features{
		namespace: c.Namespace, openShift: isOpenShift(ctx, c.Client),
		multiClusterServices: c.BoolFlag("multi-cluster-services", true), elects: c.BoolFlag("leader-elect", true),
		securesMetrics: c.BoolFlag("metrics-secure", true),
	}
	if c.BoolFlag("self-managed-certificate", false) {
		f.ownCertificate = c.servingSecret()
	}
	needed, saving := homeNeeds(f), map[permission]*survey.Cluster{}
	for _, cluster := range c.Links {
		if cluster.Spec.TokenRenewal != nil && cluster.Link.DeletionTimestamp == nil {
			save := permission{verb: "patch", resource: "secrets", name: cluster.Spec.KubeconfigSecret.Name, namespace: c.Namespace}
			needed, saving[save] = append(needed, save), cluster
		}
	}
	refused, err := ofServiceAccount(c.Client, account).refused(ctx, needed)
	if err != nil {
		return []Finding{Permissions.unable("create SubjectAccessReviews, to ask what the controller may do", err).about(c.Home.Name)}
	}
	findings := Permissions.orPass(c.homeFindings(ctx, account, refused, saving),
		"the controller's account may do all that its flags and links need")
	for i := range findings {
		findings[i].Subject = c.Home.Name
	}
	return findings
}

// homeFindings sorts the refused permissions by their cures. saving has those with which links' renewed tokens are saved.
func (c checker) homeFindings(
	ctx context.Context, account client.ObjectKey, refused []permission, saving map[permission]*survey.Cluster,
) (findings []Finding) {
	const restore = "upgrade the chart, or apply the manifests of this version, to put its roles back"
	var others []permission
	mayNot := func(permissions ...permission) string {
		return fmt.Sprintf("the controller's account %s may not %s", account, describe(permissions))
	}
	for _, p := range refused {
		switch {
		case p == restrictedSlices:
			findings = append(findings, Permissions.fail(mayNot(p)+", so OpenShift refuses its slices that hold this cluster's own addresses",
				"upgrade the chart with rbac.restrictedEndpoints=true"))
		case saving[p] != nil:
			findings = append(findings, Permissions.fail(mayNot(p)+", so a renewed token is lost at the next restart",
				"grant that verb in a Role, or run: "+remote.LinkCommand(saving[p].Link, c.secretOf(ctx, saving[p]), c.Namespace)))
		default:
			others = append(others, p)
		}
	}
	switch {
	case len(others) == 0:
		return findings
	case areOptional(others):
		return append(findings, Permissions.warn(mayNot(others...)+", so exports and imports will not work", restore))
	default:
		return append(findings, Permissions.fail(mayNot(others...), restore))
	}
}
