package topology

import (
	"slices"
	"sync"

	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
)

// Exported is all that is known of the ServiceExports of one name.
type Exported struct {
	Key Key
	// Import is the ServiceImport of that name at home, whoever made it, or nil.
	Import *mcsv1beta1.ServiceImport
	// Merged is the result of merging the exports. It is zero if there are none.
	Merged mcs.Merged
	// Invalid is why home's Service cannot be exported. Flawed is why it is exported without its labels and
	// annotations.
	Invalid, Flawed problem.Problem

	// members and exports are parallel lists. Home comes first if it exports the name.
	members []member
	exports []mcs.Export
}

// Exported finds the clusters that export a name.
func (v View) Exported(key Key) Exported {
	e := Exported{Key: key, Import: v.AtHome.Import(key)}
	// The record grows with the fleet, so it is decoded only if some cluster's exports cannot be read.
	recorded := sync.OnceValue(func() []mcs.Export {
		if e.Import == nil || !v.Policy.Installation.Made(e.Import) {
			return nil
		}
		return mcs.Recorded(e.Import)
	})
	e.Invalid, e.Flawed = e.add(v.Home(), recorded)
	namespace := v.AtHome.Namespace(key.Namespace)
	for _, link := range v.Links {
		if link.Covers(key.Namespace, namespace) {
			e.add(link, recorded)
		}
	}
	if e.Any() {
		e.Merged = mcs.Merge(e.exports)
	}
	return e
}

// add makes a cluster a member if it exports the name, regardless of the ServiceExport's conditions. If the
// cluster's exports cannot be read, the export that the import last recorded for it is used.
func (e *Exported) add(c *Cluster, recorded func() []mcs.Export) (invalid, flawed problem.Problem) {
	m := member{
		Cluster: c, self: c.IsHome, needs: []string{Exports},
		labels: map[string]string{mcsv1beta1.LabelServiceName: e.Key.Name, mcsv1beta1.LabelSourceCluster: c.Name},
	}
	var object *mcsv1beta1.ServiceExport
	var known bool
	if c.Sees(e.Key.Namespace) && c.LostAt(e.Key.Namespace, Exports).IsZero() {
		m.service = c.Objects.Service(e.Key)
		if invalid = mcs.Check(m.service); !invalid.None() {
			return invalid, flawed
		}
		object, known = c.Objects.Export(e.Key)
	}

	var export mcs.Export
	switch {
	case !known:
		last := slices.IndexFunc(recorded(), func(r mcs.Export) bool { return r.ClusterID == c.ID || c.ID == "" && r.Cluster == c.Name })
		if last < 0 {
			return invalid, flawed
		}
		export = recorded()[last]
	case object != nil && object.DeletionTimestamp == nil:
		export, flawed = mcs.ExportOf(c.Name, c.ID, object, m.service, c.Objects.Namespace(e.Key.Namespace))
	default:
		return invalid, flawed
	}
	_, m.exposable = export.Settings[api.AnnotationExpose]
	e.members = append(e.members, m)
	e.exports = append(e.exports, export)
	return invalid, flawed
}

// Any reports whether some cluster exports the name.
func (e Exported) Any() bool { return len(e.members) > 0 }

// AtHome reports whether home exports the name.
func (e Exported) AtHome() bool { return e.Any() && e.members[0].IsHome }

// Settings returns the settings of home's exported Service, or else those of the oldest export.
func (e Exported) Settings() (settings.Settings, error) {
	switch {
	case e.AtHome():
		return settings.Parse(e.exports[0].Settings)
	case e.Any():
		return settings.Parse(e.Merged.Exports[0].Settings)
	default:
		return settings.Defaults(), nil
	}
}

// Share returns the sources of an import's derived Service: every exporting cluster, home included.
func (e Exported) Share() Share {
	asked, invalid := e.Settings()
	s := Share{members: slices.Clone(e.members), policy: asked.Policy, invalid: invalid, everywhere: true}
	for i := range s.members {
		s.members[i].ports = e.Merged.PortsOf(e.exports[i])
	}
	return s
}
