package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

const unreported = "Pilotfish has not reported on the link's present spec; if this lasts, run kubectl pilotfish check"

// FaultKind is what a fault is about.
type FaultKind int

// The kinds of fault.
const (
	OfController FaultKind = iota
	OfLink
	OfService
	// OfObject is an object that cannot be read.
	OfObject
)

// Fault is one reason for status to exit with 3.
type Fault struct {
	Kind FaultKind
	// Subject names the link, the Service or the object.
	Subject string
	Reason  problem.Reason
	// Message gives the cause and the cure.
	Message string
	// Command explains a Service.
	Command string
}

// Faults reads the clusters anew, and returns all that would make a plain status exit with 3, with the survey that it
// read. namespace is empty if the user may read them all. It does not change s.
func Faults(ctx context.Context, env *cli.Env, s *survey.Survey) (faults []Fault, read *survey.Survey, namespace string, err error) {
	found, err := readAllowed(ctx, env, s)
	return found.faults(), found.survey, found.Namespace, err
}

// faults returns what falls short, with the likeliest cause of the rest first.
func (r Report) faults() (faults []Fault) {
	if stopped := r.Controller.Problem(); !stopped.None() {
		faults = append(faults, Fault{Kind: OfController, Reason: stopped.Reason, Message: stopped.Message})
	}
	addLinks := func(faultOf func(Link) problem.Problem) {
		for _, link := range r.Links {
			if found := faultOf(link); !found.None() {
				faults = append(faults, Fault{Kind: OfLink, Subject: link.Name, Reason: found.Reason, Message: found.Message})
			}
		}
	}
	addLinks(Link.connectionFault)
	for _, svc := range r.Services {
		if r.hasOwnFault(svc) {
			faults = append(faults, Fault{Kind: OfService, Subject: svc.subject(), Reason: svc.Reason, Message: svc.Message, Command: svc.explainer()})
		}
	}
	if r.Namespace == metav1.NamespaceAll { // These conditions cover all namespaces, so they do not count against one.
		addLinks(func(l Link) problem.Problem {
			return cmp.Or(l.falls[api.ConditionMerged], l.falls[api.ConditionRecovered])
		})
	}
	for _, flaw := range r.Unreadable {
		faults = append(faults, Fault{Kind: OfObject, Subject: flaw.Object, Reason: problem.Unreadable, Message: flaw.Message})
	}
	return faults
}

// hasOwnFault reports whether a Service falls short by itself. A stopped controller is one fault, and not one for each Service.
func (r Report) hasOwnFault(svc Service) bool {
	return svc.Reason != "" && (svc.Reason != survey.ControllerStopped || r.Controller.State != survey.Stopped)
}

func (l Link) connectionFault() problem.Problem {
	switch {
	case !l.Ready:
		return problem.Problem{Reason: l.Reason, Message: cmp.Or(l.Message, unreported)}
	case l.OutOfDate:
		return problem.Problem{Reason: survey.Pending, Message: unreported}
	default:
		// Encrypted comes first, because a tunnel that is not set up is also why probes fail.
		return cmp.Or(l.falls[api.ConditionEncrypted], l.falls[api.ConditionReachable], l.falls[api.ConditionRenewing])
	}
}

func (row *Service) subject() string { return row.Namespace + "/" + row.Name }

func (row *Service) explainer() string {
	name := row.Name
	if row.Kind == survey.Import {
		name = "serviceimport/" + name
	}
	return fmt.Sprintf("kubectl pilotfish explain -n %s %s", row.Namespace, name)
}

// shortfall returns an error for the first fault in the report, with the command that says more. It is nil if there is none.
func (r Report) shortfall() error {
	faults := r.faults()
	if len(faults) == 0 {
		return nil
	}
	switch first := faults[0]; first.Kind {
	case OfController:
		return errors.New("the controller is stopped, so no endpoint is kept current; for the cure, run: kubectl pilotfish check")
	case OfLink:
		return errors.New("not every link is in order; for the cure, run: kubectl pilotfish check")
	case OfService:
		return fmt.Errorf("not every Service is in order; for the first, run: %s", first.Command)
	default:
		return fmt.Errorf("not every object can be read; the first is %s", first.Subject)
	}
}

// problemsAlone returns the report without the links and Services that are in order.
func (r Report) problemsAlone() Report {
	r.Links = slices.DeleteFunc(slices.Clone(r.Links), func(l Link) bool { return l.connectionFault().None() && len(l.Shortfalls) == 0 })
	r.Services = slices.DeleteFunc(slices.Clone(r.Services), func(svc Service) bool { return !r.hasOwnFault(svc) })
	return r
}
