package check

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

// Report is what check prints.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Name identifies a check. Scripts depend on these names, so they never change.
type Name string

// The checks.
const (
	CRDs            Name = "crds"
	Controller      Name = "controller"
	Webhook         Name = "webhook"
	Certificate     Name = "certificate"
	CABundle        Name = "ca-bundle"
	Link            Name = "link"
	Permissions     Name = "permissions"
	PodRanges       Name = "pod-ranges"
	Exposure        Name = "exposure"
	Encryption      Name = "encryption"
	Gateway         Name = "gateway"
	Weights         Name = "weights"
	NamespaceLabels Name = "namespace-labels"
	Finalizers      Name = "finalizers"
	Peers           Name = "peers"
	ClusterNames    Name = "cluster-names"
	FormerIDs       Name = "former-ids"
	Drains          Name = "drains"
	Readable        Name = "readable"
	Services        Name = "services"
	Neighbours      Name = "neighbours"
)

// Result is how a check came out.
type Result string

// The results.
const (
	Passed Result = "Passed"
	// Warning means that it works, but may not be what the user wants.
	Warning Result = "Warning"
	Failed  Result = "Failed"
	// Skipped means that the check could not be made.
	Skipped Result = "Skipped"
)

// Finding is the result of one check on one subject.
type Finding struct {
	Check Name `json:"check"`
	// Subject is the link or object, for a check that has several.
	Subject string `json:"subject,omitempty"`
	Result  Result `json:"result"`
	Message string `json:"message"`
	Cure    string `json:"cure,omitempty"`
}

func (n Name) pass(message string) Finding {
	return Finding{Check: n, Result: Passed, Message: message}
}

func (n Name) warn(message, cure string) Finding {
	return Finding{Check: n, Result: Warning, Message: message, Cure: cure}
}

func (n Name) fail(message, cure string) Finding {
	return Finding{Check: n, Result: Failed, Message: message, Cure: cure}
}

func (n Name) skip(message, cure string) Finding {
	return Finding{Check: n, Result: Skipped, Message: message, Cure: cure}
}

// unable returns the finding for a failed request to the home cluster. what is a verb phrase, such as "list namespaces".
func (n Name) unable(what string, err error) Finding {
	if apierrors.IsForbidden(err) {
		return n.skip("you may not "+what, "run the check as an administrator")
	}
	return n.fail(fmt.Sprintf("could not %s: %v", what, err), "check the API server's health, and try again")
}

func (f Finding) about(subject string) Finding {
	f.Subject = subject
	return f
}

// orPass returns the findings or, if there are none, one that says all is well.
func (n Name) orPass(findings []Finding, message string) []Finding {
	if len(findings) == 0 {
		return []Finding{n.pass(message)}
	}
	return findings
}

const maxListed = 6

// abridge lists the first few items, to keep a finding on one line.
func abridge(items []string) string { return problem.Abridge(items, maxListed) }

func (r Report) count(result Result) int {
	return len(slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Result != result }))
}

var resultMarks = map[Result]cli.Cell{
	Passed:  {Text: "ok  ", Tone: cli.Good},
	Warning: {Text: "warn", Tone: cli.Caution},
	Failed:  {Text: "FAIL", Tone: cli.Bad},
	Skipped: {Text: "skip", Tone: cli.Faint},
}

// folded returns the findings as the text shows them. If many differ only in their subjects, as those of a fleet's
// links do, the first stands for them all.
func (r Report) folded() (shown []Finding) {
	subjects := map[Finding][]string{}
	for _, f := range r.Findings {
		subjects[f.about("")] = append(subjects[f.about("")], f.Subject)
	}
	for _, f := range r.Findings {
		switch alike, pending := subjects[f.about("")]; {
		case len(alike) > maxListed:
			shown = append(shown, f.about(abridge(alike)))
			delete(subjects, f.about(""))
		case pending:
			shown = append(shown, f)
		}
	}
	return shown
}

func (r Report) text(p cli.Palette) string {
	var out strings.Builder
	for _, f := range r.folded() {
		mark := resultMarks[f.Result]
		title := strings.TrimSpace(string(f.Check) + " " + f.Subject)
		fmt.Fprintf(&out, "%s  %s: %s\n", p.Paint(mark.Tone, mark.Text), p.Paint(cli.Strong, title), cli.Printable(f.Message))
		if f.Cure != "" {
			fmt.Fprintf(&out, "      cure: %s\n", cli.Printable(f.Cure))
		}
	}
	fmt.Fprintf(&out, "\n%d passed, %d failed, %d warned, %d skipped\n", r.count(Passed), r.count(Failed), r.count(Warning), r.count(Skipped))
	return out.String()
}
