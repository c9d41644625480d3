package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// fewClusters always get a column each, since summing them up would save little.
const fewClusters = 4

// serviceTable takes the first of three forms that fits: a column for each cluster, a column for each that has a part
// in some Service, or sums over the clusters.
func (r Report) serviceTable(p cli.Palette, l layout) string {
	if len(r.Services) == 0 {
		return r.noServices(l)
	}
	involved, linked := sets.New[string](), sets.New[string]()
	for _, link := range r.Links {
		linked.Insert(link.Name)
	}
	for _, svc := range r.Services { // The user may not be allowed to list the links, so the Services can name others.
		for _, cluster := range svc.Clusters {
			linked.Insert(cluster.Name)
			if cluster.Standing != survey.LeftOut {
				involved.Insert(cluster.Name)
			}
		}
	}
	for _, names := range []sets.Set[string]{linked, involved} {
		clusters := append([]string{r.Home}, sets.List(names.Delete(r.Home))...)
		header, rows := r.table(clusters, func(svc *Service) []cli.Cell { return svc.cells(clusters) })
		if len(clusters) <= fewClusters || l.fits(header, rows) {
			return p.Table(header, rows)
		}
	}
	return p.Table(r.table([]string{"clusters", "ready"}, (*Service).sums)) + r.exceptions(p, l) +
		p.Paint(cli.Faint, "The clusters are summed up. For a column each, add --wide.") + "\n"
}

func (r Report) noServices(l layout) string {
	if l.problems {
		return ""
	}
	where := ""
	if r.Namespace != "" {
		where = " in namespace " + cli.Printable(r.Namespace)
	}
	return fmt.Sprintf("No Service%s is merged, followed, mirrored or imported. To opt a namespace in, label it %s=merge or follow.\n",
		where, api.LabelMode)
}

// table returns a row for each Service, with some columns between its mode and its status.
func (r Report) table(columns []string, cells func(*Service) []cli.Cell) (header []string, rows [][]cli.Cell) {
	for _, svc := range r.Services {
		rows = append(rows, slices.Concat([]cli.Cell{{Text: svc.Namespace}, {Text: svc.Name}, {Text: svc.mode()}}, cells(&svc), []cli.Cell{svc.state()}))
	}
	return slices.Concat([]string{"namespace", "service", "mode"}, columns, []string{"status"}), rows
}

func (row *Service) mode() string {
	if row.Kind == survey.PeerCopy {
		return "copy"
	}
	return cmp.Or(string(row.Mode), strings.ToLower(string(row.Kind)), "?")
}

func (row *Service) state() cli.Cell {
	switch {
	case row.Reason != "":
		return cli.Cell{Text: string(row.Reason), Tone: cli.Bad}
	case row.Health != "" && row.Health != problem.Available:
		return cli.Cell{Text: string(row.Health), Tone: cli.Caution}
	default:
		return cli.Cell{Text: "OK", Tone: cli.Good}
	}
}

func (row *Service) cells(clusters []string) []cli.Cell {
	byName := make(map[string]Cluster, len(row.Clusters))
	for _, c := range slices.Backward(row.Clusters) { // If a link has home's name, the column is home's.
		byName[c.Name] = c
	}
	cells := make([]cli.Cell, len(clusters))
	for i, name := range clusters {
		cells[i] = cli.Cell{Text: "-", Tone: cli.Faint}
		if c, found := byName[name]; found && c.Standing != survey.LeftOut {
			cells[i] = c.cell()
		}
	}
	return cells
}

// sums returns the number of clusters that have the Service out of those that should, and their endpoints.
func (row *Service) sums() []cli.Cell {
	var has, should int
	var sum survey.Count
	unread := false
	for _, c := range row.Clusters {
		if c.Standing == survey.LeftOut {
			continue
		}
		if should++; c.Standing != survey.Missing {
			has++
		}
		sum.Ready, sum.Total = sum.Ready+c.Endpoints.Ready, sum.Total+c.Endpoints.Total
		unread = unread || c.Standing == survey.Unread
	}
	return []cli.Cell{fraction(has, should, unread), fraction(sum.Ready, sum.Total, unread)}
}

func fraction(part, whole int, unread bool) cli.Cell {
	cell := cli.Cell{Text: strconv.Itoa(part) + "/" + strconv.Itoa(whole)}
	if unread {
		cell.Text += "?"
	}
	if unread || part < whole {
		cell.Tone = cli.Caution
	}
	return cell
}

// The words for a cluster that is not as it normally is.
const (
	conflict = "conflict"
	missing  = "missing"
	drained  = "drained"
)

// exception returns one of those words, or "".
func (c Cluster) exception() string {
	switch {
	case c.Standing == survey.Missing && c.Reason == problem.NameConflict:
		return conflict
	case c.Standing == survey.Missing:
		return missing
	case c.DrainedBy != "" || c.DrainedFor != "":
		return drained
	default:
		return ""
	}
}

func (c Cluster) cell() cli.Cell {
	if c.Standing == survey.Missing {
		return cli.Cell{Text: c.exception(), Tone: cli.Bad}
	}
	cell := fraction(c.Endpoints.Ready, c.Endpoints.Total, c.Standing == survey.Unread)
	if c.Standing == survey.Unread && c.Endpoints.Total == 0 {
		cell.Text = "?"
	}
	if c.exception() == drained {
		cell.Text += " " + drained
	}
	return cell
}

// exceptions names the clusters that the sums hide, with a line for each Service and word.
func (r Report) exceptions(p cli.Palette, l layout) string {
	var lines []string
	for _, word := range []string{conflict, missing, drained} {
		for _, svc := range r.Services {
			var names []string
			for _, c := range svc.Clusters {
				if c.exception() == word {
					names = append(names, c.Name)
				}
			}
			if names != nil {
				lines = append(lines, fmt.Sprintf("%s: %s in %s", svc.subject(), word, problem.Abridge(names, maxNamed)))
			}
		}
	}
	return "\n" + l.paragraph(p, cli.Caution, lines)
}
