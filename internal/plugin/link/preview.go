package link

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// previewFlags are those of a command that may cause Services to be deleted.
type previewFlags struct {
	survey survey.Options
	yes    bool
}

func (f *previewFlags) bind(cmd *cobra.Command) {
	f.survey.Bind(cmd)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "Do not ask before Services are deleted, or a cluster replaced. Only a terminal is ever asked")
}

// preview is what a command will delete, and whatever else its user should know first.
type preview struct {
	doomed []doomed
	// gaps say why the list may not be exact.
	gaps    []string
	notices []string
	// question is asked even if nothing will be deleted. It may be empty.
	question string
}

const acceptRebuilt = "The new cluster will get all that the old one did. Go on?"

// change is one to an existing link.
type change struct {
	link    string
	next    topology.Terms
	removes bool
	// remote reads the linked cluster. If it is nil, the link's own credentials do.
	remote *remoteCluster
}

func unlisted(cause error) preview {
	return preview{gaps: []string{fmt.Sprintf("The Services that will be deleted cannot be listed: %v", cause)}}
}

// changeTo returns the change that a request makes to a link, or none if it can delete nothing.
func changeTo(link *v1alpha1.RemoteCluster, id identity, r request, remote *remoteCluster) []change {
	next := link.DeepCopy()
	linkPart(id, r, next).fill()
	from, _ := topology.TermsOf(link) // An invalid spec is reported by the link's Ready condition.
	// The list is of what goes in the end, so the wanted network counts as in effect. A link that goes from Tunnel to
	// Exposed needs its status, though: the tunnel keeps the stand-ins until the exposures that they will lead to exist.
	to, _ := topology.ReadTerms(next.Spec)
	if from.Network() == v1alpha1.NetworkTunnel && to.Network() == v1alpha1.NetworkExposed {
		to, _ = topology.TermsOf(next)
	}
	if link.UID == "" || !from.MayDelete(to) {
		return nil
	}
	return []change{{link: id.name, next: to, remote: remote}}
}

// look returns what some changes to one home's links will delete. They are judged together, because an exposure may
// serve several links. A failed read is a gap and not an error, because a user may be allowed to change a link
// without being allowed to read every Service.
func (f previewFlags) look(ctx context.Context, home *cluster, changes ...change) preview {
	if len(changes) == 0 {
		return preview{}
	}
	s, err := survey.Open(ctx, home.env, f.survey)
	if err == nil {
		err = s.Unlisted
	}
	if err == nil {
		err = s.ReadHome(ctx, survey.Scope{})
	}
	if err != nil {
		return unlisted(err)
	}
	var effective []change
	var changed []*survey.Cluster
	for _, c := range changes {
		link := s.Link(c.link)
		if link == nil || link.ID == "" {
			continue // Nothing was made through a link that never connected.
		}
		if c.remote != nil {
			link.Admin = c.remote.Client
		}
		effective, changed = append(effective, c), append(changed, link)
	}
	if len(effective) == 0 {
		return preview{}
	}
	s.ReadLinks(ctx, survey.Scope{})

	p := preview{doomed: doomedBy(s, effective), notices: weightNotices(s, effective)}
	for _, link := range s.Links {
		// The other clusters can lose only exposures and stand-ins, and those exist only if one of the two links is Exposed or Tunnel.
		mayHaveHelpers := slices.ContainsFunc(changed, (*survey.Cluster).NeedsHelpers) || link.NeedsHelpers()
		if link.Unread != nil && (slices.Contains(changed, link) || mayHaveHelpers) {
			p.gaps = append(p.gaps, fmt.Sprintf("%s was not read, so its copies are inferred and its exposures are not listed: %v",
				link.Name, link.Unread))
		}
	}
	return p
}

// show writes the list to out, and the rest to standard error.
func (p preview) show(env *cli.Env, out io.Writer) {
	for _, d := range p.doomed {
		fmt.Fprintln(out, cli.Printable(fmt.Sprintf("%s: Service %s (%s) will be deleted", d.cluster, d.key, d.role)))
	}
	for _, line := range slices.Concat(p.gaps, p.notices) {
		env.Progressf("%s", line)
	}
}

// confirm shows the list, and asks before going on. Without a terminal it does not ask, so that scripts keep working.
func (f previewFlags) confirm(ctx context.Context, env *cli.Env, p preview) error {
	p.show(env, env.ErrOut)
	switch {
	case f.yes || !env.Interactive():
	case len(p.doomed)+len(p.gaps) > 0:
		return env.Confirm(ctx, "Traffic that relies on the deleted Services will stop. Go on?")
	case p.question != "":
		return env.Confirm(ctx, p.question)
	}
	return ctx.Err()
}

// warnIfUnreadable prints a warning if a field of the link does not decode.
func warnIfUnreadable(home *cluster, link *v1alpha1.RemoteCluster) {
	if problem := survey.FlawProblem("RemoteCluster", link); !problem.None() {
		home.env.Progressf("%s: %s", home.name, problem.Message)
	}
}
