package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// layout is how a report is to be shown as text.
type layout struct {
	now time.Time
	// width is that of the terminal, or 0 if the output is not one.
	width int
	// wide gives every cluster a column and prints every note, however many there are.
	wide bool
	// problems says that the report has only what falls short.
	problems bool
}

// assumedWidth is for output that does not go to a terminal.
const assumedWidth = 100

// fits reports whether a table can be shown as it is.
func (l layout) fits(header []string, rows [][]cli.Cell) bool {
	return l.wide || cli.TableWidth(header, rows) <= cmp.Or(l.width, assumedWidth)
}

func (r Report) text(p cli.Palette, l layout) string {
	sections := []string{r.linkTable(p, l), r.serviceTable(p, l), r.shareTable(p), r.footnotes(p, l)}
	if l.problems && len(r.faults()) == 0 {
		sections[1] += "Nothing falls short.\n"
	}
	return strings.Join(slices.DeleteFunc(sections, func(section string) bool { return section == "" }), "\n")
}

func (r Report) linkTable(p cli.Palette, l layout) string {
	switch {
	case r.Unlisted != "":
		return p.Paint(cli.Caution, "No links are shown: "+r.Unlisted+".") + "\n"
	case len(r.Links) == 0 && l.problems:
		return ""
	case len(r.Links) == 0:
		return "There are no links. Make one with kubectl pilotfish link.\n"
	}
	header := []string{"link", "status", "network", "access", "version", "expires"}
	if slices.ContainsFunc(r.Links, func(link Link) bool { return link.notes() != "" }) {
		header = append(header, "notes")
	}
	var rows [][]cli.Cell
	for _, link := range r.Links {
		access := "read-only"
		if link.Follow {
			access = "read-write"
		}
		rows = append(rows, []cli.Cell{
			{Text: link.Name}, link.state(r.Controller), {Text: string(link.Network)}, {Text: access}, {Text: cmp.Or(link.Version, "-")}, link.expiry(l.now),
			{Text: link.notes()},
		}[:len(header)])
	}
	for _, dispensable := range []string{"version", "access"} {
		if !l.fits(header, rows) {
			i := slices.Index(header, dispensable)
			header = slices.Delete(header, i, i+1)
			for j := range rows {
				rows[j] = slices.Delete(rows[j], i, i+1)
			}
		}
	}
	return p.Table(header, rows)
}

// state has a question mark if it is only what a stopped controller last saw.
func (l Link) state(controller survey.Controller) cli.Cell {
	switch {
	case !l.Ready:
		return cli.Cell{Text: string(l.Reason), Tone: cli.Bad}
	case l.OutOfDate:
		return cli.Cell{Text: string(survey.Pending), Tone: cli.Bad}
	case controller.State == survey.Stopped:
		return cli.Cell{Text: string(l.Reason) + "?", Tone: cli.Caution}
	case l.Encrypted == metav1.ConditionFalse || l.Reachable == metav1.ConditionFalse:
		return cli.Cell{Text: string(l.connectionFault().Reason), Tone: cli.Bad}
	default:
		return cli.Cell{Text: string(l.Reason), Tone: cli.Good}
	}
}

func (l Link) notes() string {
	var notes []string
	if l.Peer {
		notes = append(notes, "peer")
	}
	if l.DrainedBy != "" {
		notes = append(notes, "drained")
	}
	if l.WantedNetwork != "" {
		notes = append(notes, "turning to "+string(l.WantedNetwork))
	}
	if l.Encrypted == metav1.ConditionFalse {
		notes = append(notes, api.ConditionEncrypted+"=False")
	}
	if l.Reachable == metav1.ConditionFalse {
		notes = append(notes, api.ConditionReachable+"=False")
	}
	if l.Merged != "" {
		notes = append(notes, api.ConditionMerged+"="+string(l.Merged))
	}
	if l.Recovered != "" {
		notes = append(notes, api.ConditionRecovered+"="+string(l.Recovered))
	}
	return strings.Join(notes, ", ")
}

func (l Link) expiry(now time.Time) cli.Cell {
	switch {
	case l.CredentialsExpire == nil:
		return cli.Cell{Text: "-", Tone: cli.Faint}
	case l.CredentialsExpire.After(now):
		return cli.Cell{Text: "in " + duration.HumanDuration(l.CredentialsExpire.Sub(now))}
	default:
		return cli.Cell{Text: "expired", Tone: cli.Bad}
	}
}
