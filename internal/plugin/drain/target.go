package drain

import (
	"errors"
	"fmt"
	"strings"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// These prefixes tell a link from the own cluster when they have one name.
const (
	linkPrefix = "link/"
	ownPrefix  = "cluster/"
)

// maxChoices is how many names a message offers.
const maxChoices = 20

// target is the cluster that the command is about.
type target struct {
	name string
	// own is true for the cluster that the command runs against, and false for a link.
	own bool
}

func resolve(s *survey.Survey, argument string) (target, error) {
	if s.Unlisted != nil {
		return target{}, fmt.Errorf("%w; run this as an administrator, with the --context of a cluster that runs Pilotfish", s.Unlisted)
	}
	link := target{name: strings.TrimPrefix(strings.ToLower(argument), linkPrefix)}
	own := target{name: ownName(s), own: true}
	isOwn := own.name != "" && strings.EqualFold(strings.TrimPrefix(argument, ownPrefix), own.name)
	switch isLink := link.in(s) != nil; {
	case isLink && isOwn:
		return target{}, cli.WithCode(cli.ExitUsage,
			fmt.Errorf("%[1]s is the name of both this cluster and a link; write %[2]s%[1]s or %[3]s%[1]s", argument, ownPrefix, linkPrefix))
	case isLink:
		return link, nil
	case isOwn:
		return own, nil
	}
	unknown := fmt.Sprintf("%.80q is neither a link's name nor this cluster's", argument)
	if all := choices(s); len(all) > 0 {
		unknown += "; choose one of " + problem.Abridge(all, maxChoices)
	}
	if ownName(s) == "" {
		unknown += fmt.Sprintf(". This cluster's name cannot be read from Deployment %s/%s; check your rights, and --pilotfish-namespace",
			s.Namespace, survey.InstallName)
	}
	return target{}, errors.New(unknown)
}

// ownName returns the cluster's name, or "" if that is not known. The default is not assumed, because it could then
// drain a cluster that the user did not mean.
func ownName(s *survey.Survey) string { return s.Flag("cluster-name") }

// choices returns the arguments that resolve accepts, with the own cluster first.
func choices(s *survey.Survey) (all []string) {
	own := ownName(s)
	if s.Link(own) != nil {
		all = append(all, ownPrefix+own)
	} else if own != "" {
		all = append(all, cli.Printable(own))
	}
	for _, link := range s.Links {
		if link.Name == own {
			all = append(all, linkPrefix+link.Name)
		} else {
			all = append(all, link.Name)
		}
	}
	return all
}

// in returns the target's cluster in a survey, or nil if there is no such link.
func (t target) in(s *survey.Survey) *survey.Cluster {
	if t.own {
		return s.Home
	}
	return s.Link(t.name)
}
