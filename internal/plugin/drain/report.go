package drain

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

// report collects the lists that qualify a command's result.
type report struct {
	text    strings.Builder
	caveats []string
	// incomplete is true if the command has not done, or could not check, all that it was asked to.
	incomplete bool
}

// add is note for a list that makes the result incomplete.
func (r *report) add(heading, caveat string, items []string) {
	r.incomplete = r.incomplete || len(items) > 0
	r.note(heading, caveat, items)
}

// note appends a list under a heading, unless it is empty. caveat sums it up, for the last line.
func (r *report) note(heading, caveat string, items []string) {
	if len(items) == 0 {
		return
	}
	r.caveats = append(r.caveats, caveat)
	r.text.WriteString(cli.Printable(heading) + ":\n")
	for _, item := range items {
		r.text.WriteString("  " + cli.Printable(item) + "\n")
	}
}

// addUnread lists the clusters, apart from the target, whose slices were not seen.
func (r *report) addUnread(st state) {
	var unread []string
	for _, cluster := range st.others() {
		if cluster.Unread != nil {
			unread = append(unread, cluster.Name+": "+cluster.Unread.Error())
		}
	}
	r.add("These clusters could not be read, so their slices are not checked", "not every cluster could be read", unread)
}

// finish prints the lists, and then the outcome with their caveats, or with success if there are none. If the result
// is incomplete, it returns that last line as an error.
func (r *report) finish(out io.Writer, outcome, success string) error {
	if len(r.caveats) > 0 {
		success = ", but " + strings.Join(r.caveats, ", and ")
	}
	if _, err := io.WriteString(out, r.text.String()); err != nil {
		return err
	}
	if r.incomplete {
		return cli.WithCode(cli.ExitUnhealthy, errors.New(outcome+success))
	}
	_, err := fmt.Fprintln(out, cli.Printable(outcome+success))
	return err
}

// maxClusters is how many clusters one line names.
const maxClusters = 5

// namesOf returns a line for each receiver. A Service that more than a few clusters have gets one line for them all.
func namesOf(receivers []receiver) (lines []string) {
	clusters := map[client.ObjectKey][]string{}
	for _, r := range receivers {
		key := client.ObjectKeyFromObject(r.service)
		clusters[key] = append(clusters[key], r.cluster.Name)
	}
	for _, r := range receivers {
		key := client.ObjectKeyFromObject(r.service)
		switch names, pending := clusters[key]; {
		case len(names) > maxClusters:
			lines = append(lines, key.String()+" in "+problem.Abridge(names, maxClusters))
			delete(clusters, key)
		case pending:
			lines = append(lines, r.String())
		}
	}
	return lines
}

// perPeer returns the names of some peers, for a message that has a part for each. If there are many, they share one.
func perPeer(peers []string) []string {
	if len(peers) > maxClusters {
		return []string{"each of " + problem.Abridge(peers, maxClusters)}
	}
	return peers
}

func abridge(receivers []receiver) string { return problem.Abridge(namesOf(receivers), shown) }
