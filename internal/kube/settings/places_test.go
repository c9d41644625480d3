package settings

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/api/v1alpha1"
)

func warningsOn(kind string, object metav1.ObjectMeta) []string {
	switch kind {
	case "Service":
		return ServiceWarnings(&corev1.Service{ObjectMeta: object})
	case "Namespace":
		return NamespaceWarnings(&corev1.Namespace{ObjectMeta: object}, ownNamespace)
	case "RemoteCluster":
		return LinkWarnings(&v1alpha1.RemoteCluster{ObjectMeta: object})
	default:
		return Misplaced(kind, &object)
	}
}

func TestAMisplacedSettingNamesItsPlace(t *testing.T) {
	for _, tc := range []struct{ kind, as, setting, want string }{
		{"Service", "annotation", "mode=merge", "did you mean label pilotfish.dev/mode?"},
		{"Service", "annotation", "mode=Follow", "put label pilotfish.dev/mode=follow on the Namespace"},
		{"Service", "label", "follow=true", "put label pilotfish.dev/mode=follow on the Namespace"},
		{"Service", "label", "merge=true", "put label pilotfish.dev/mode=merge on the Service or its Namespace"},
		{"Service", "annotation", "network=Flat", "set spec.network of the RemoteCluster"},
		{"Service", "annotation", "allowed-cidrs=10.0.0.0/8", "set spec.allowedCIDRs of the RemoteCluster"},
		{"Service", "annotation", "gracePeriod=1m", "set spec.gracePeriod of the RemoteCluster"},
		{"Service", "annotation", "source-ranges=10.0.0.0/8", "set spec.exposure.sourceRanges of the RemoteCluster"},
		{"Service", "annotation", "peer=true", "set spec.peer of the RemoteCluster"},
		{"Service", "label", "mirror=true", "label pilotfish.dev/export=true on the Service"},
		{"Service", "annotation", "accept-cluster-id=x", "put annotation pilotfish.dev/accept-cluster-id on the RemoteCluster"},
		{"Service", "annotation", "drain-cluster=true", "on namespace kube-system or pilotfish-system"},
		{"Service", "annotation", "cluster-name=home", "the controller's flag --cluster-name"},
		{"Service", "annotation", "exposure=Auto", "did you mean annotation pilotfish.dev/expose?"},
		{"Service", "annotation", "traffix=Local", "did you mean annotation pilotfish.dev/traffic?"},
		{"Service", "annotation", "failover=true", "put annotation pilotfish.dev/traffic=Failover on the Service or its Namespace"},
		{"Service", "annotation", "colour=3", "Pilotfish has no such key"},
		{"Service", "annotation", "weight=3", "did you mean annotation pilotfish.dev/weights?"},
		{"Service", "label", "enabled=true", "Pilotfish has no such key"},
		{"Namespace", "label", "export=true", "put label pilotfish.dev/export on the Service"},
		{"Namespace", "annotation", "exprot=true", "put label pilotfish.dev/export on the Service"},
		{"Namespace", "annotation", "selector=Original", "put annotation pilotfish.dev/selector on the Service"},
		{"Namespace", "annotation", "create-namespaces=true", "set spec.createNamespaces of the RemoteCluster"},
		{"Namespace", "annotation", "mode=follow", "did you mean label pilotfish.dev/mode?"},
		{"Namespace", "label", "traffic=Local", "did you mean annotation pilotfish.dev/traffic?"},
		{"RemoteCluster", "annotation", "drain=true", "has no effect on a RemoteCluster: set spec.drain"},
		{"RemoteCluster", "annotation", "drain-cluster=true", "set spec.drain"},
		{"RemoteCluster", "annotation", "deletion-policy=Keep", "set spec.deletionPolicy"},
		{"RemoteCluster", "annotation", "traffic=Failover", "put annotation pilotfish.dev/traffic on the Service or its Namespace"},
		{"RemoteCluster", "label", "mode=merge", "put label pilotfish.dev/mode on the Service or its Namespace"},
		{"RemoteCluster", "label", "accept-cluster-id=x", "did you mean annotation pilotfish.dev/accept-cluster-id?"},
		{"RemoteCluster", "annotation", "accept-cluster-id=x", ""},
		{"RemoteCluster", "label", "link-name=east", ""},
		{"RemoteCluster", "annotation", "unreadable/status=x", ""},
		{"Service", "annotation", "inherits-restrictions=true", ""},
		{"ServiceExport", "annotation", "traffic=Local", "on a ServiceExport: put annotation pilotfish.dev/traffic on the Service"},
		{"ServiceImport", "annotation", "exports=[]", ""},
		{"ExternalWorkload", "annotation", "drain=true", "on an ExternalWorkload: put annotation pilotfish.dev/drain on the Service"},
	} {
		t.Run(tc.kind+" "+tc.as+" "+tc.setting, func(t *testing.T) {
			key, value, _ := strings.Cut(api.Prefix+tc.setting, "=")
			object := metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{key: value}}
			if tc.as == "label" {
				object.Labels, object.Annotations = object.Annotations, nil
			}
			got := warningsOn(tc.kind, object)
			checkWarning(t, got, tc.want)
			if !strings.Contains(tc.want, "did you mean") && strings.Contains(strings.Join(got, ""), "did you mean") {
				t.Errorf("%q guesses", got)
			}
		})
	}
}

func TestEveryFieldOfALinkHasAPlace(t *testing.T) {
	for field := range reflect.TypeFor[v1alpha1.RemoteClusterSpec]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		checkWarning(t, warningsOn("RemoteCluster", metav1.ObjectMeta{Annotations: map[string]string{api.Prefix + name: ""}}), "set spec."+name)
	}
}

func TestAHandedOverCopyHasNoWarning(t *testing.T) {
	checkWarning(t, warningsOn("Service", metav1.ObjectMeta{
		Labels: map[string]string{api.LabelOwnerUID: "uid"}, Annotations: map[string]string{api.AnnotationPeer: "true"},
	}), "")
}
