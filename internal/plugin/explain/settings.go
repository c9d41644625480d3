package explain

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// defaultsFor lists the settings that mean something for a kind of Service, each with its default.
func defaultsFor(kind topology.Kind) []Setting {
	d := settings.Defaults()
	all := []Setting{
		{Key: api.AnnotationClusters},
		{Key: api.AnnotationClusterSelector},
		{Key: api.AnnotationTraffic, Value: string(d.Policy.Traffic)},
		{Key: api.AnnotationFailoverOrder},
		{Key: api.AnnotationMinReady, Value: strconv.Itoa(d.Policy.MinReady)},
		{Key: api.AnnotationWeights},
		{Key: api.AnnotationExpose},
		{Key: api.AnnotationHostnames, Value: string(d.Hostnames)},
		{Key: api.AnnotationDrain, Value: strconv.FormatBool(d.Drain)},
	}
	if kind == topology.Original {
		all = append(all,
			Setting{Key: api.AnnotationCopyType, Value: string(d.CopyType)},
			Setting{Key: api.AnnotationDeletionPolicy, Value: string(d.DeletionPolicy)})
	}
	return all
}

// settingsOf returns the settings in effect on a part's Service, or nil if it is not shared under its own name.
func settingsOf(t survey.Trace, part survey.Part) []Setting {
	party := part.Party
	if party.Kind == topology.Outsider || part.Service == nil || !t.IsShared() {
		return nil
	}
	own := settings.Choices(party.Service, party.Namespace)
	sources := settings.Choices(party.Service, nil) // Another home records on its copy what that needs.
	if here := t.Parts[0].Party; t.Kind == survey.Followed {
		sources = settings.Choices(t.Service, here.Namespace)
	}
	all := defaultsFor(party.Kind)
	for i := range all {
		setting := &all[i]
		choices, from := own, FromService
		if party.Kind == topology.Copy && setting.Key != api.AnnotationDrain { // A copy is drained where it is.
			choices, from = sources, FromSource
		}
		setting.From = FromDefault
		if j := slices.IndexFunc(choices, func(c settings.Choice) bool { return c.Key == setting.Key }); j >= 0 {
			setting.Value, setting.From = choices[j].Value, from
			if from == FromService && choices[j].Namespace != "" {
				setting.From = FromNamespace
			}
		}
	}
	return all
}

func (s Setting) String() string { return strings.TrimPrefix(s.Key, api.Prefix) + "=" + s.Value }

func (p Provenance) String() string {
	if p == FromSource {
		return "from its source"
	}
	return "from the " + string(p)
}

// settingsTree gives each chosen setting a line, and the defaults one line together.
func settingsTree(all []Setting) node {
	n := node{tone: cli.Strong, label: "settings"}
	var defaults []string
	for _, setting := range all {
		switch {
		case setting.From != FromDefault:
			n.add(cli.Plain, setting.String(), setting.From.String())
		case setting.Value != "":
			defaults = append(defaults, setting.String())
		}
	}
	n.add(cli.Faint, "by default", cmp.Or(strings.Join(defaults, ", "), "none"))
	return n
}

// describeChosen puts on one line the settings that are not defaults.
func describeChosen(all []Setting) string {
	var chosen []string
	for _, setting := range all {
		if setting.From != FromDefault {
			chosen = append(chosen, setting.String()+" ("+setting.From.String()+")")
		}
	}
	return strings.Join(chosen, ", ")
}
