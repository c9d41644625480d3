package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// maxListed is the longest list in the text output, to keep a large Service readable. JSON and YAML have everything.
const maxListed = 8

func (e Explanation) tree() *node {
	root := &node{tone: cli.Strong, label: "Service " + e.Namespace + "/" + e.Name, detail: e.Summary}
	if e.Selector != nil {
		root.children = append(root.children, e.Selector.tree())
	}
	if e.Traffic != "" {
		root.add(cli.Strong, "traffic", e.Traffic)
	}
	if e.Shares != nil {
		root.children = append(root.children, sharesTree(e.Shares))
	}
	if e.Settings != nil {
		root.children = append(root.children, settingsTree(e.Settings))
	}
	root.children = append(root.children, clusterTrees(e.Clusters)...)
	for _, c := range e.Conditions {
		if c.Status == metav1.ConditionTrue {
			root.add(cli.Good, c.Type, c.Message)
		} else {
			root.add(cli.Bad, fmt.Sprintf("%s is %s (%s)", c.Type, c.Status, c.Reason), c.Message)
		}
	}
	for _, health := range e.Health {
		root.children = append(root.children, healthTree(health))
	}
	for _, problem := range e.Problems {
		root.addProblem(&problem)
	}
	for _, warning := range e.Warnings {
		root.add(cli.Caution, "warning", warning)
	}
	for _, warning := range e.Neighbours {
		root.add(cli.Caution, "warning", string(warning.Reason)+" "+warning.String())
	}
	for _, unchecked := range e.Unchecked {
		root.add(cli.Faint, "unchecked", unchecked.String())
	}
	return root
}

func healthTree(h survey.Health) node {
	switch fault := h.Problem(); {
	case !fault.None():
		return node{tone: cli.Bad, label: string(h.Reason), detail: fault.Message}
	case h.Reason == problem.Available:
		return node{tone: cli.Good, label: string(h.Reason), detail: "clients in " + list(h.Clusters) + " have a ready endpoint"}
	default:
		return node{tone: cli.Caution, label: string(h.Reason), detail: h.String()}
	}
}

func (s Selector) tree() node {
	n := node{tone: cli.Strong, label: "selector"}
	n.add(cli.Plain, "as written", labels.FormatLabels(s.Author))
	n.add(cli.Plain, "as stored", labels.FormatLabels(s.Stored), node{label: string(s.Form), detail: s.Why})
	n.addProblem(s.Problem)

	matches := node{label: "matches here"}
	if s.PodsHidden {
		matches.detail = "you may not list pods"
	} else if len(s.Matches) == 0 {
		matches.detail = "nothing"
	}
	for _, backend := range mostUrgent(s.Matches) {
		matches.children = append(matches.children, backend.tree())
	}
	if more := len(s.Matches) - maxListed; more > 0 {
		matches.add(cli.Faint, fmt.Sprintf("and %d more", more), "")
	}
	n.children = append(n.children, matches)
	return n
}

// mostUrgent cuts a list to maxListed items. Those that need attention come first, so that they are not the ones cut.
func mostUrgent[T interface{ urgency() int }](items []T) []T {
	sorted := slices.Clone(items)
	slices.SortStableFunc(sorted, func(a, b T) int { return cmp.Compare(b.urgency(), a.urgency()) })
	return sorted[:min(len(sorted), maxListed)]
}

func (f Flow) urgency() int {
	switch {
	case f.Behind:
		return 3
	case len(f.Withheld) > 0 && f.Why == "": // A fault withholds them, and not a setting.
		return 2
	case len(f.Endpoints) > 0:
		return 1
	default:
		return 0
	}
}

func (b Backend) urgency() int {
	switch {
	case b.Problem != nil:
		return 2
	case !b.Ready:
		return 1
	default:
		return 0
	}
}

func (b Backend) tree() node {
	n := node{label: string(b.Kind) + " " + b.Name, detail: "ready"}
	if !b.Ready {
		n.tone, n.detail = cli.Caution, "not ready"
	}
	if b.Note != "" {
		n.detail += "; " + b.Note
	}
	n.addProblem(b.Problem)
	return n
}

// clusterTrees gives every cluster a line. Past the first few, only one that needs attention has its branches.
func clusterTrees(clusters []Cluster) (nodes []node) {
	folded := 0
	for i, cluster := range clusters {
		n := cluster.tree()
		if i >= maxListed && len(n.children) > 0 && !cluster.needsAttention() {
			n.children = nil
			folded++
		}
		nodes = append(nodes, n)
	}
	if folded > 0 {
		nodes = append(nodes, node{tone: cli.Faint, label: fmt.Sprintf("the branches of %d clusters with no problem are left out; -o yaml has all", folded)})
	}
	return nodes
}

func (c Cluster) needsAttention() bool {
	return len(c.Problems) > 0 || c.DrainedBy != "" || len(c.DrainedFor) > 0 || c.FormerID != "" || c.hasNoWriter() ||
		slices.ContainsFunc(c.Receives, func(f Flow) bool { return f.Behind })
}

func (c Cluster) hasNoWriter() bool { return c.Standing == survey.Member && c.Writer == "" }

func (c Cluster) tree() node {
	n := node{tone: cli.Strong, label: "cluster " + c.Name}
	if c.Network != "" {
		n.label += " (" + string(c.Network) + ")"
	}
	switch {
	case c.Standing == survey.Missing && slices.ContainsFunc(c.Problems, func(p Problem) bool { return p.Reason == problem.NameConflict }):
		n.tone, n.detail = cli.Bad, "conflict"
	case c.Standing == survey.Missing:
		n.tone, n.detail = cli.Bad, "missing"
	case c.Standing == survey.LeftOut:
		n.tone, n.detail = cli.Faint, "left out, because "+c.Note
	case c.Standing == survey.Unread:
		n.tone, n.detail = cli.Caution, "not read, because "+c.Note
	case c.Service == nil: // Planning for this cluster panicked, and its problem says so.
	case c.Standing == survey.Here:
		n.detail = c.Service.where()
	case c.Standing == survey.Copy:
		n.detail = "a copy, " + c.Service.where()
	case c.Standing == survey.Inherited:
		n.detail = "a copy with no source, " + c.Service.where()
	case c.Standing == survey.Member:
		n.detail = "merged, " + c.Service.where()
	case c.Standing == survey.Source:
		n.detail = "followed by the Pilotfish there, " + c.Service.where()
	default:
		n.detail = "Service " + c.Service.Name + ", " + c.Service.where()
	}
	c.addTerms(&n)
	if c.Service != nil {
		n.add(cli.Plain, "own endpoints", listEndpoints(c.Endpoints))
	}
	c.Weighted.addTo(&n)
	for _, exposure := range c.Exposures {
		n.add(cli.Plain, "exposure "+exposure.Name, exposure.where())
	}
	flows := c.Receives
	if len(flows) > maxListed {
		flows = mostUrgent(flows)
	}
	for _, flow := range flows {
		n.children = append(n.children, flow.tree())
	}
	if more := len(c.Receives) - maxListed; more > 0 {
		n.add(cli.Faint, fmt.Sprintf("and %d more sources", more), "")
	}
	c.addNames(&n)
	for _, problem := range c.Problems {
		n.addProblem(&problem)
	}
	return n
}

// addTerms adds the lines that say on what terms a cluster takes part.
func (c Cluster) addTerms(n *node) {
	// A copy that its home writes is the plain case, and needs no line.
	if c.Claimed {
		n.add(cli.Plain, "written by", "the Pilotfish in "+c.Writer+", which holds the claim")
	} else if c.hasNoWriter() {
		n.add(cli.Caution, "written by", "nobody, so it gets no endpoints; that needs a link with follow: true, or a Pilotfish there")
	}
	if chosen := describeChosen(c.Settings); chosen != "" {
		n.add(cli.Plain, "settings", chosen)
	}
	if c.DrainedBy != "" {
		n.add(cli.Caution, "drained", "by "+c.DrainedBy)
	}
	if len(c.DrainedFor) > 0 {
		n.add(cli.Caution, "drained", "for "+list(c.DrainedFor)+", by spec.drain of the link there")
	}
	if c.DeletionPolicy == v1alpha1.DeletionPolicyKeep {
		n.add(cli.Plain, "deletion policy", "Keep, so the copy is released, and not deleted, once it is no longer wanted")
	}
	if c.FormerID != "" {
		n.add(cli.Caution, "former ID", "it bears "+c.FormerID+", and is re-owned once its source wants it")
	}
}

func (c Cluster) addNames(n *node) {
	var disputed, qualified []string
	for _, name := range c.DisputedNames {
		remark := "held by " + name.Holder
		if name.AbsentSince != "" {
			remark += ", whose pod has been gone since " + name.AbsentSince
		}
		disputed = append(disputed, name.Name+" ("+remark+")")
	}
	for _, endpoint := range c.QualifiedNames {
		qualified = append(qualified, endpoint.Name)
	}
	if len(disputed) > 0 {
		n.add(cli.Plain, "disputed pod names", list(disputed))
	}
	if slices.Sort(qualified); len(qualified) > 0 {
		n.add(cli.Plain, "qualified names", list(slices.Compact(qualified)))
	}
}

func (a Address) where() string {
	switch {
	case len(a.At) == 0:
		return string(a.Type) + " with no address"
	case a.At[0] == corev1.ClusterIPNone:
		return "headless"
	default:
		return string(a.Type) + " " + list(a.At)
	}
}

func (f Flow) tree() node {
	n := node{label: "from " + f.From, detail: listEndpoints(f.Endpoints)}
	if f.Via != "" && len(f.Endpoints) > 0 {
		n.detail += ", through " + f.Via
	}
	f.Gateway.addTo(&n)
	switch {
	case len(f.Withheld) > 0:
		n.add(cli.Caution, "withheld "+list(f.Withheld), f.Why)
	case f.Why != "":
		n.detail += "; " + f.Why
	case f.Drained:
		n.detail += "; it is drained"
	case f.Held:
		n.detail += "; the weights keep kube-proxy from sending there directly"
	}
	if f.Behind {
		n.add(cli.Caution, "out of date", "Pilotfish has yet to write a change; if this lasts, run kubectl pilotfish check")
	}
	return n
}

func listEndpoints(all []Endpoint) string {
	items := make([]string, len(all))
	for i, endpoint := range all {
		var remarks []string
		if endpoint.Name != "" {
			remarks = append(remarks, endpoint.Name)
		}
		if endpoint.Terminating {
			remarks = append(remarks, "terminating")
		} else if !endpoint.Ready {
			remarks = append(remarks, "not ready")
		}
		items[i] = endpoint.Address
		if len(remarks) > 0 {
			items[i] += " (" + strings.Join(remarks, ", ") + ")"
		}
	}
	return list(items)
}

func list(items []string) string { return cmp.Or(problem.Abridge(items, maxListed), "none") }
