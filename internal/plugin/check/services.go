package check

import (
	"fmt"
	"slices"
	"strings"

	"pilotfish.dev/pilotfish/internal/plugin/status"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// maxServices bounds the findings for Services, since one lost link can be a fault of thousands.
const maxServices = 20

// verdict is what status finds. Check asks status itself, so that it can never pass where that exits with 3.
type verdict struct {
	faults []status.Fault
	// read is the survey that the faults were found in.
	read *survey.Survey
	// namespace is set if the user may read only that one.
	namespace string
	err       error
}

// services reports each Service that falls short. others are the findings of the other checks.
func (v verdict) services(others []Finding) (findings []Finding) {
	if v.err != nil {
		return []Finding{Services.unable("list Services and EndpointSlices", v.err)}
	}
	faults := slices.DeleteFunc(slices.Clone(v.faults), func(f status.Fault) bool { return f.Kind != status.OfService })
	for _, fault := range faults[:min(len(faults), maxServices)] {
		cause, cure := splitCure(fault.Message)
		findings = append(findings, Services.fail(fmt.Sprintf("%s: %s", fault.Reason, cause), cure+"; for more, run "+fault.Command).about(fault.Subject))
	}
	if more := len(faults) - maxServices; more > 0 {
		findings = append(findings, Services.fail(fmt.Sprintf("%d more fall short", more), "run kubectl pilotfish status"))
	}
	if hasFailed(others, Controller, "") {
		return append(findings, Services.skip("without the controller, the endpoints and conditions of every Service may be out of date",
			"see the check "+string(Controller)))
	}
	if v.namespace != "" {
		return Services.orPass(findings, "no Service falls short in "+v.namespace+", the only namespace that was read")
	}
	return Services.orPass(findings, "no Service that crosses clusters falls short")
}

// complete adds the faults that are not about a Service, where no other check has failed for the same subject. If another
// check has only warned of the same cause, that warning becomes the failure.
func (v verdict) complete(findings []Finding) []Finding {
	checks := map[status.FaultKind]Name{status.OfController: Controller, status.OfLink: Link, status.OfObject: Readable}
	for _, fault := range v.faults {
		name, isOther := checks[fault.Kind]
		if !isOther || hasFailed(findings, name, fault.Subject) {
			continue
		}
		cause, cure := splitCure(fault.Message)
		i := slices.IndexFunc(findings, func(f Finding) bool {
			return f.Check == name && f.Subject == fault.Subject && f.Result == Warning && strings.Contains(f.Message, cause)
		})
		if i >= 0 {
			findings[i].Result = Failed
		} else {
			findings = append(findings, name.fail(cause, cure).about(fault.Subject))
		}
	}
	return findings
}

func hasFailed(findings []Finding, name Name, subject string) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Check == name && f.Subject == subject && f.Result == Failed })
}
