package preview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/exposure"
	"pilotfish.dev/pilotfish/internal/plan/topology"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// planExposures opens and closes the exposures of the Service in one cluster.
func (r *run) planExposures(group *topology.Group, in *survey.Cluster) {
	party := r.partyIn(group, in)
	if party.Service == nil {
		return
	}
	action := r.dutyIn(in, group, party).Action
	var plan exposure.Plan
	// A Service at home may be exposed because it is exported, whatever its mode.
	if action != topology.Remove || in.IsHome && party.Kind != topology.Copy {
		plan, _ = group.Exposures(party, r.Now)
		r.report(plan.Problem.In(in.Name), plan.Disagreement.In(in.Name))
	}
	if action != topology.Leave { // Another writer may need them for a cluster that we do not link.
		r.closeExposures(in, party.Service, plan.Exposures)
	}
	for _, wanted := range plan.Exposures {
		svc := in.Service(topology.Key{Namespace: r.key.Namespace, Name: wanted.Service.Name})
		if svc == nil {
			svc = wanted.Service
			r.recordExposure(in, ExposureOpened, svc)
			r.create(in, svc, party.Service.Spec.IPFamilies)
			r.allocate(svc, in.Allowed)
			in.SupposeService(svc)
		}
		in.SupposeSlices(svc, everySlice, wanted.Slices, survey.SliceMarks(r.Home.ID, owner.Exposure))
		listLike(in, svc, party.Service)
	}
}

// closeExposures removes those of a Service's exposures that would go with it, or that we made and no longer want.
func (r *run) closeExposures(in *survey.Cluster, svc *corev1.Service, wanted []exposure.Exposure) {
	home := r.view.Policy.Installation
	for _, stored := range topology.ExposuresOf(in.Contents, svc) {
		isWanted := slices.ContainsFunc(wanted, func(e exposure.Exposure) bool { return e.Service.Name == stored.Name })
		if !isWanted && (home.Made(stored) || home.Made(svc) || r.released.Has(in)) {
			r.recordExposure(in, ExposureClosed, stored)
			in.SupposeDeleted(stored)
		}
	}
}

func (r *run) recordExposure(in *survey.Cluster, action Action, svc *corev1.Service) {
	r.Changes = append(r.Changes, Change{
		Cluster: in.Name, Action: action, Access: exposure.AccessOf(svc), Hostname: svc.Annotations[api.AnnotationHostname],
	})
}
