package preview

import (
	"errors"
	"strings"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

// Preview is the command's result. Its JSON field names are a public interface.
type Preview struct {
	Namespace string `json:"namespace"`
	// Current is the namespace's mode now, which may be unset or unknown, and Mode the one that is previewed.
	Current settings.Mode `json:"currentMode"`
	Mode    settings.Mode `json:"mode"`
	// Services has those for which there is something to say, sorted by name.
	Services []Service `json:"services"`
	// Unread are the linked clusters that the preview leaves out.
	Unread []Cluster `json:"unread,omitempty"`
	Notes  []string  `json:"notes,omitempty"`
}

// Cluster names a linked cluster, with a reason.
type Cluster struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// Service is what would happen to the Services of one name.
type Service struct {
	Name     string    `json:"name"`
	Selector *Selector `json:"selector,omitempty"`
	Changes  []Change  `json:"changes,omitempty"`
	// Endpoints has an entry for each pair of clusters between which the ready endpoints would change.
	Endpoints []Flow `json:"endpoints,omitempty"`
	// Apart are the clusters that a merged Service would get no endpoints from, because they do not consent.
	Apart    []Cluster `json:"apart,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
}

// Selector is a change to the stored selector of the Service at home.
type Selector struct {
	Form settings.Form     `json:"form"`
	From map[string]string `json:"from"`
	To   map[string]string `json:"to"`
}

// Action is what would be done to an object.
type Action string

// The actions.
const (
	NamespaceMade  Action = "NamespaceMade"
	CopyMade       Action = "CopyMade"
	CopyAdopted    Action = "CopyAdopted"
	CopyDeleted    Action = "CopyDeleted"
	CopyKept       Action = "CopyKept"
	CopyMerged     Action = "CopyMerged"
	ExposureOpened Action = "ExposureOpened"
	ExposureClosed Action = "ExposureClosed"
)

// Change is an action in one cluster.
type Change struct {
	Cluster string `json:"cluster"`
	Action  Action `json:"action"`
	// Access is how an exposure is reached, and Hostname its pod if it has one.
	Access   settings.Access `json:"access,omitempty"`
	Hostname string          `json:"hostname,omitempty"`
}

// Flow is the change in the ready endpoints that one cluster has from another.
type Flow struct {
	To     string   `json:"to"`
	From   string   `json:"from"`
	Gained []string `json:"gained,omitempty"`
	Lost   []string `json:"lost,omitempty"`
	// Unallocated counts the pods that are gained through new exposures or stand-ins, which have no address yet.
	Unallocated int `json:"unallocated,omitempty"`
	// Tunnelled counts the pods that are gained through the receiver's gateway, whose ports are not open yet.
	Tunnelled int `json:"tunnelled,omitempty"`
}

// Problem is a cause and its cure, with the reason that a condition would give.
type Problem struct {
	Reason  problem.Reason `json:"reason"`
	Message string         `json:"message"`
}

func (s *Service) isEmpty() bool {
	return s.Selector == nil && len(s.Changes)+len(s.Endpoints)+len(s.Apart)+len(s.Problems)+len(s.Notes) == 0
}

// shortfall sums up the problems and the unread clusters, or returns nil if there are none.
func (p Preview) shortfall() error {
	var short, unread, parts []string
	for _, svc := range p.Services {
		if len(svc.Problems) > 0 {
			short = append(short, svc.Name)
		}
	}
	for _, cluster := range p.Unread {
		unread = append(unread, cluster.Name)
	}
	if len(short) > 0 {
		parts = append(parts, problem.Abridge(short, shown)+" would fall short")
	}
	if len(unread) > 0 {
		parts = append(parts, "the preview leaves out "+problem.Abridge(unread, shown)+", which could not be read; try --remote-context")
	}
	if len(parts) == 0 {
		return nil
	}
	return errors.New(strings.Join(parts, ", and "))
}
