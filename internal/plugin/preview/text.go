package preview

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

// shown is how many addresses or names one line has.
const shown = 4

var phrases = map[Action]string{
	NamespaceMade:  "the namespace is made",
	CopyMade:       "a copy is made",
	CopyAdopted:    "Admiralty's copy is taken over",
	CopyDeleted:    "the copy is deleted",
	CopyKept:       "the copy is kept, as an ordinary Service",
	CopyMerged:     "the copy is released as a merged Service",
	ExposureOpened: "an exposure opens",
	ExposureClosed: "an exposure closes",
}

func (p Preview) text(palette cli.Palette) string {
	var out strings.Builder
	line := func(indent string, tone cli.Tone, format string, args ...any) {
		out.WriteString(indent + palette.Paint(tone, fmt.Sprintf(format, args...)) + "\n")
	}
	line("", cli.Plain, "With %s=%s on namespace %s (now %s):", api.LabelMode, p.Mode, p.Namespace, p.Current)
	for _, svc := range p.Services {
		line("\n", cli.Strong, "%s", svc.Name)
		svc.describe(func(tone cli.Tone, format string, args ...any) { line("  ", tone, format, args...) })
	}
	if len(p.Services) == 0 {
		line("\n", cli.Plain, "No Service would change.")
	}
	out.WriteString("\n")
	for _, cluster := range p.Unread {
		line("", cli.Caution, "%s is left out, because it could not be read: %s", cluster.Name, cluster.Why)
	}
	for _, note := range p.Notes {
		line("", cli.Caution, "%s", note)
	}
	line("", cli.Faint, "Nothing was changed. To go ahead: kubectl label --overwrite namespace %s %s=%s", p.Namespace, api.LabelMode, p.Mode)
	return out.String()
}

func (s *Service) describe(line func(tone cli.Tone, format string, args ...any)) {
	if selector := s.Selector; selector != nil {
		verb := "restored"
		if selector.Form == settings.Rerouted {
			verb = "rerouted"
		}
		line(cli.Plain, "the selector is %s, from %s to %s", verb, labels.Set(selector.From), labels.Set(selector.To))
	}
	for _, change := range s.Changes {
		phrase := phrases[change.Action]
		if change.Hostname != "" {
			phrase += " for pod " + change.Hostname
		}
		if change.Access != "" {
			phrase += " (" + string(change.Access) + ")"
		}
		line(cli.Plain, "%s: %s", change.Cluster, phrase)
	}
	for _, flow := range s.Endpoints {
		if len(flow.Gained) > 0 {
			line(cli.Good, "%s gains %s from %s: %s", flow.To, counted(len(flow.Gained), "endpoint"), flow.From, problem.Abridge(flow.Gained, shown))
		}
		if flow.Unallocated > 0 {
			line(cli.Good, "%s gains %s from %s, at addresses that are not yet allocated", flow.To, counted(flow.Unallocated, "pod"), flow.From)
		}
		if flow.Tunnelled > 0 {
			line(cli.Good, "%s gains %s from %s, through its gateway", flow.To, counted(flow.Tunnelled, "pod"), flow.From)
		}
		if len(flow.Lost) > 0 {
			line(cli.Caution, "%s loses %s from %s: %s", flow.To, counted(len(flow.Lost), "endpoint"), flow.From, problem.Abridge(flow.Lost, shown))
		}
	}
	for _, cluster := range s.Apart {
		line(cli.Caution, "not merged with %s: %s", cluster.Name, cluster.Why)
	}
	for _, found := range s.Problems {
		line(cli.Bad, "%s: %s", found.Reason, found.Message)
	}
	for _, note := range s.Notes {
		line(cli.Faint, "%s", note)
	}
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
