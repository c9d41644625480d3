package survey

import (
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/kube/portable"
)

// defaultPodRetention is the controller's default for --pod-retention.
const defaultPodRetention = 10 * time.Minute

// Args are the arguments of a container. They are empty if those are not known.
type Args []string

// ArgsOf returns the arguments of one of a Deployment's containers.
func ArgsOf(deployment *appsv1.Deployment, container string) Args {
	for _, c := range deployment.Spec.Template.Spec.Containers {
		if c.Name == container {
			return c.Args
		}
	}
	return nil
}

// values returns each value that a flag is given, as --name=value or --name value. The programs take no other
// arguments after their flags, so a flag that no value follows is a boolean one, and is true.
func (a Args) values(name string) (values []string) {
	for i, arg := range a {
		switch value, joined := strings.CutPrefix(arg, "--"+name+"="); {
		case joined:
			values = append(values, value)
		case arg != "--"+name:
		case i+1 < len(a) && !strings.HasPrefix(a[i+1], "-"):
			values = append(values, a[i+1])
		default:
			values = append(values, "true")
		}
	}
	return values
}

// Flag returns the last value that a flag is given, or "".
func (a Args) Flag(name string) string {
	if values := a.values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// BoolFlag returns the value of a boolean flag, or its default.
func (a Args) BoolFlag(name string, byDefault bool) bool {
	if on, err := strconv.ParseBool(a.Flag(name)); err == nil {
		return on
	}
	return byDefault
}

// listFlag returns the items of a flag that may be repeated. As in the controller, any use of it replaces the defaults.
func (a Args) listFlag(name string, defaults []string) []string {
	values := a.values(name)
	if len(values) == 0 {
		return defaults
	}
	return strings.Fields(strings.ReplaceAll(strings.Join(values, ","), ",", " "))
}

// ServiceAnnotations returns the controller's --service-annotations, which admission adds to followed Services.
func (s *Survey) ServiceAnnotations() map[string]string {
	annotations := map[string]string{}
	for _, pair := range s.values("service-annotations") {
		key, value, _ := strings.Cut(pair, "=")
		annotations[key] = value
	}
	return annotations
}

// FormerIDs returns the controller's --former-cluster-ids. The View has only those that it may use.
func (s *Survey) FormerIDs() (ids []string) {
	for _, id := range s.listFlag("former-cluster-ids", nil) {
		if id = strings.ToLower(id); id != s.Home.ID {
			ids = append(ids, id)
		}
	}
	return ids
}

// Policy returns what the controller's flags say about copies.
func (s *Survey) Policy() portable.Policy {
	return portable.Policy{
		Installation: owner.Installation{ID: s.Home.ID, Name: s.Home.Name, Former: s.FormerIDs()},
		ClaimKeys:    s.listFlag("claim-keys", portable.DefaultClaimKeys()),
		LocalKeys:    append(s.listFlag("local-keys", portable.DefaultLocalKeys()), s.listFlag("extra-local-keys", nil)...),
	}
}

func (s *Survey) podRetention() time.Duration {
	if retention, err := time.ParseDuration(s.Flag("pod-retention")); err == nil {
		return retention
	}
	return defaultPodRetention
}
