package owner

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
)

// ButCopies is what to add to the selector of a CleanupCommand so that it spares the copies.
const ButCopies = "," + api.LabelRole + "!=" + string(Copy)

// CleanupCommand returns the command by which a user deletes the Services and slices that the installation made in a
// namespace of a linked cluster, or in all of them.
func (in Installation) CleanupCommand(namespace string, spareCopies bool) string {
	scope, selector := "--namespace "+namespace, api.LabelOwnerClusterID+"="+in.ID
	if namespace == metav1.NamespaceAll {
		scope = "--all-namespaces"
	}
	if spareCopies {
		selector = "'" + selector + ButCopies + "'"
	}
	return fmt.Sprintf("kubectl delete services,endpointslices %s --selector %s", scope, selector)
}
