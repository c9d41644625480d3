package explain

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/plan/mcs"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// target is the command's argument. A bare name may be a Service or a ServiceImport, so both flags are then set.
type target struct {
	name              string
	service, imported bool
}

func parseTarget(argument string) (target, error) {
	t := target{name: argument, service: true, imported: true}
	if kind, name, found := strings.Cut(argument, "/"); found {
		switch strings.ToLower(kind) {
		case "service", "services", "svc":
			t = target{name: name, service: true}
		case "serviceimport", "serviceimports", "svcim":
			t = target{name: name, imported: true}
		default:
			return t, fmt.Errorf("cannot explain a %.80q; give NAME, service/NAME or serviceimport/NAME, and the namespace with --namespace", kind)
		}
	}
	if validation.IsDNS1123Label(t.name) != nil {
		return t, fmt.Errorf("%.80q is not a Service's name; give the name alone, in lower case, and the namespace with --namespace", t.name)
	}
	return t, nil
}

// keyIn returns the name of the Service to explain. A Service at home wins over a ServiceImport, and that over a
// Service that only linked clusters may have.
func (t target) keyIn(home *survey.Cluster, namespace string) client.ObjectKey {
	key := client.ObjectKey{Namespace: namespace, Name: t.name}
	derived := mcs.DerivedKey(key)
	if !t.service || t.imported && home.Service(key) == nil && home.Service(derived) != nil {
		return derived
	}
	return key
}

func (t target) notFound(namespace string) error {
	kind := "Service"
	if !t.service {
		kind = "ServiceImport"
	}
	return fmt.Errorf("namespace %s has no %s %s; check the name and --namespace. "+
		"For a mirror or an import that has not appeared, run kubectl pilotfish check", namespace, kind, t.name)
}
