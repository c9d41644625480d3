package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

const (
	// maxNotes is how many notes of one kind are printed, so that they do not push the tables off the screen.
	maxNotes = 10
	// maxNamed is how many clusters or Services a note names.
	maxNamed = 3
)

// paragraph prints notes of one kind. The view of problems has them all, since they are its subject.
func (l layout) paragraph(p cli.Palette, tone cli.Tone, notes []string) string {
	if more := len(notes) - maxNotes; more > 1 && !l.wide && !l.problems {
		notes = append(notes[:maxNotes:maxNotes], fmt.Sprintf("... and %d more like these, which --wide shows", more))
	}
	var text strings.Builder
	for _, note := range notes {
		text.WriteString(p.Paint(tone, note) + "\n")
	}
	return text.String()
}

// footnotes ends with the controller, because the last line is the one that a long report leaves on the screen.
func (r Report) footnotes(p cli.Palette, l layout) string {
	var faults, unreadable, controller []string
	for _, svc := range r.Services {
		if r.hasOwnFault(svc) {
			faults = append(faults, "Service "+svc.subject()+": "+svc.Message)
		}
	}
	for _, flaw := range r.Unreadable {
		unreadable = append(unreadable, flaw.Object+": "+flaw.Message)
	}
	if stopped := r.Controller.Problem(); !stopped.None() {
		controller = append(controller, "The controller is stopped, so what is shown may be out of date. The cause: "+stopped.Message)
	}
	notReady, unread, shortfalls := r.linkNotes()
	return l.paragraph(p, cli.Plain, r.legend()) + l.paragraph(p, cli.Plain, r.drains()) +
		l.paragraph(p, cli.Bad, notReady) + l.paragraph(p, cli.Caution, unread) + l.paragraph(p, cli.Caution, shortfalls) +
		l.paragraph(p, cli.Caution, r.warnings()) +
		l.paragraph(p, cli.Bad, faults) + l.paragraph(p, cli.Bad, unreadable) + l.paragraph(p, cli.Bad, controller)
}

func (r Report) legend() []string {
	isUnread := func(c Cluster) bool { return c.Standing == survey.Unread }
	if !slices.ContainsFunc(r.Services, func(svc Service) bool { return slices.ContainsFunc(svc.Clusters, isUnread) }) {
		return nil
	}
	return []string{"? marks a cluster that was not read. A count before it is what this cluster has imported from there."}
}

func (r Report) drains() (notes []string) {
	if r.DrainedBy != "" {
		notes = append(notes, r.Home+" is drained by "+r.DrainedBy)
	}
	for _, link := range r.Links {
		if link.DrainedBy != "" {
			notes = append(notes, link.Name+" is drained by "+link.DrainedBy)
		}
	}
	byPeers := sets.New[string]()
	for _, svc := range r.Services {
		for _, c := range svc.Clusters {
			if c.DrainedFor != "" {
				byPeers.Insert(c.Name + " is drained for " + problem.Abridge(strings.Split(c.DrainedFor, nameSeparator), maxNamed) + ", by spec.drain of the link there")
			}
		}
	}
	return append(notes, sets.List(byPeers)...)
}

func (r Report) linkNotes() (notReady, unread, shortfalls []string) {
	for _, link := range r.Links {
		switch {
		case !link.Ready && link.Message != "":
			notReady = append(notReady, link.Name+" is not ready: "+link.Message)
		case link.OutOfDate:
			notReady = append(notReady, link.Name+": "+unreported)
		case link.Unread != "":
			unread = append(unread, link.Name+" was not read: "+link.Unread)
		}
		if link.Unprobed != "" {
			shortfalls = append(shortfalls, link.Name+" has "+api.ConditionReachable+"=Unknown: "+link.Unprobed)
		}
		for _, condition := range slices.Sorted(maps.Keys(link.Shortfalls)) {
			shortfalls = append(shortfalls, link.Name+" has "+condition+"=False: "+link.Shortfalls[condition])
		}
	}
	return notReady, unread, shortfalls
}

// warnings has one note for each warning, however many Services share it.
func (r Report) warnings() (notes []string) {
	subjects := map[Warning][]string{}
	for _, svc := range r.Services {
		for _, warning := range svc.Warnings {
			subjects[warning] = append(subjects[warning], svc.subject())
		}
	}
	for _, warning := range slices.SortedFunc(maps.Keys(subjects), func(a, b Warning) int {
		return cmp.Or(cmp.Compare(subjects[a][0], subjects[b][0]), cmp.Compare(a.Message, b.Message))
	}) {
		notes = append(notes, "warning for "+problem.Abridge(subjects[warning], maxNamed)+": "+warning.Message)
	}
	if doubt := r.Controller.Doubt(); doubt != "" {
		notes = slices.Insert(notes, 0, "warning: "+doubt)
	}
	return notes
}
