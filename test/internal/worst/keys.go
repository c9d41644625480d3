package worst

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/admiralty"
	"pilotfish.dev/pilotfish/internal/kube/owner"
	"pilotfish.dev/pilotfish/internal/plan/mcs"
)

// oddText has what breaks a terminal, a format string, a log line or a list.
const oddText = "\ufeff \x00\x1b[2J%s%!\n\"\\,=/\u202e\U0001F41F"

// annotationBudget leaves room, below the server's limit, for the keys and for others' annotations.
const annotationBudget = 200 << 10

var (
	roles = []owner.Role{
		owner.Copy, owner.OrdinaryPods, owner.Imported, owner.Alias, owner.Claim, owner.Exposure, owner.StandIn, owner.Workloads,
		owner.Mirror, owner.Import, owner.Derived, owner.Companion, owner.Gateway,
	}
	finalizers = []string{api.FinalizerFollow, api.FinalizerLink, admiralty.Prefix + "multiclusterForegroundDeletion"}

	// anyLabel and anyAnnotation are values for every key.
	anyLabel      = []string{"", "0", "A_b.C-d", word(0)}
	anyAnnotation = []string{"", " ", "null", "{}", "[null]", oddText, strings.Repeat(",", 60<<10), strings.Repeat("[", 60<<10)}

	times        = []string{"0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999999-23:59", "2026-12-25t20:00:00z", "1970-01-01T00:00:00Z"}
	clusterLists = []string{"\ufeff EAST ,west,,", "east,wset", "home", strings.Join(repeat(128, word), ","), strings.Repeat("a,", 4096)}
	// costlyRegexp is short, and takes long to match nothing.
	costlyRegexp = strings.Repeat("(.?){1000}", 5) + "!"
	longSelector = labels.Set(pairs(480, word)).String()
)

// labelValues returns each label that Pilotfish reads, with values that come close to its own.
func (g *generator) labelValues() map[string][]string {
	svc := g.service()
	ids, clusters := []string{g.homeID, g.clusterID}, []string{"east", "west", "home", "EAST"}
	return map[string][]string{
		api.LabelMode:            {"oFF", "Off", "fOLLOW", "folow", "reroute", "merge", "mERGE", "merg"},
		api.LabelExport:          {"true", "TRUE", "yes"},
		api.LabelOwnerClusterID:  ids,
		api.LabelOwnerUID:        {string(svc.UID)},
		api.LabelRole:            repeat(len(roles), func(i int) string { return string(roles[i]) }),
		api.LabelSourceCluster:   clusters,
		api.LabelSourceClusterID: ids,
		api.LabelViaGateway:      {"true", "TRUE"},
		api.LabelSelfImported:    {"true", "TRUE"},
		api.SelectorWeighted:     {"true"},
		api.LabelServiceSet:      {svc.Name},
		api.LabelPart:            {"member", "headless", "client", "metrics", "external", "managed"},
		api.LabelMember:          {svc.Name},
		api.LabelLink:            clusters,

		admiralty.LabelParentUID:     {string(svc.UID)},
		admiralty.LabelParentCluster: clusters,
		admiralty.LabelHasFinalizer:  {"true"},
		admiralty.DelegateKey("app"): {app},

		discoveryv1.LabelServiceName:         {svc.Name},
		discoveryv1.LabelManagedBy:           {api.ManagedBy},
		mcsv1beta1.LabelServiceName:          {svc.Name},
		mcsv1beta1.LabelSourceCluster:        clusters,
		corev1.IsHeadlessService:             {"true"},
		corev1.LabelTopologyZone:             {"zone-a"},
		corev1.LabelNodeExcludeBalancers:     {"false"},
		podNameLabel:                         {svc.Name},
		"mirror.linkerd.io/mirrored-service": {"true"},
		"velero.io/exclude-from-backup":      {"false"},
		"virtual-kubelet.io/provider":        {"admiralty"},
		"type":                               {"virtual-kubelet"},
	}
}

// annotationValues is labelValues for the annotations of an object of the given name.
func (g *generator) annotationValues(name string) map[string][]string {
	own, other := g.namespace.Name+"/"+name, g.namespace.Name+"/"+g.service().Name
	references := []string{own, other, "/", "kube-system/kube-dns", "default/kubernetes", other + "/" + strings.Repeat("x", 60<<10)}
	keys := encode(repeat(900, word))
	return map[string][]string{
		api.AnnotationClusters:          clusterLists,
		api.AnnotationCopyType:          {" sAME ", "clusterip", "Headless"},
		api.AnnotationTraffic:           {"\ufefffAILOVER\n", "local", "Nearest"},
		api.AnnotationFailoverOrder:     clusterLists,
		api.AnnotationMinReady:          {"+01", "1000000", "-1", "9223372036854775808", "1e3"},
		api.AnnotationWeights:           {" HOME = 90% , east=10,", "east=1000", "nowhere=1", "nONE", "home=0", "home=1,home=2", strings.Join(repeat(900, word), "=1,")},
		api.AnnotationGateway:           {"true", "false"},
		api.AnnotationWeighed:           {strings.Join(repeat(4000, ipv4), ",")},
		api.AnnotationExpose:            {" aUTO ", "nodeport", "LOADBALANCER", "clusterIP", "ExternalName"},
		api.AnnotationClusterSelector:   {"region=eu,", "!a,b notin (,)", "a=b=c", strings.Repeat("a in (b),", 113), longSelector},
		api.AnnotationHostnames:         {" qUALIFIED", "plain", "Both"},
		api.AnnotationDeletionPolicy:    {"dELETE\n", "Orphan"},
		api.AnnotationDrain:             {"TRUE ", "false", "yes"},
		api.AnnotationDrainCluster:      {"true", "1"},
		api.AnnotationAcceptClusterID:   {g.homeID, g.clusterID},
		api.AnnotationPeer:              {"true", "TRUE"},
		api.AnnotationDrained:           {strings.Join(repeat(4000, ipv4), ",")},
		api.AnnotationWithheldHostnames: {"=,=a,a=", strings.Join(repeat(900, func(i int) string { return ipv4(i) + "=" + word(i) }), ",")},
		api.AnnotationClaim: {
			`{"name":"home","linked":[""],"hostnames":{"":{"cluster":"east","absentSince":"never"}}}`,
			fmt.Sprintf(`{"name":%q,"linked":%s}`, word(0), keys),
		},
		api.AnnotationSelector:     {"Rerouted", " oRIGINAL ", "Both"},
		api.AnnotationAdded:        {encode(pairs(450, word)), encode(map[string]string{api.AnnotationSelector: "Rerouted", "": ""}), `{"a":1}`},
		api.AnnotationMergedKeys:   {"app,,app", strings.Join(repeat(900, word), ",")},
		api.AnnotationOwnerCluster: {"home", "east"},
		api.AnnotationMadeAs:       references,
		api.AnnotationManaged: {
			fmt.Sprintf(`{"labels":%s,"annotations":[""],"fields":["","spec","type"]}`, keys),
			fmt.Sprintf(`{"labels":[%q],"annotations":[%q]}`, api.LabelOwnerClusterID, api.AnnotationManaged),
		},
		api.AnnotationSourceService: references,
		api.AnnotationExports: {
			"[]", "[{}]", `[{"cluster":"east","created":-1,"spec":{"type":"Other","ports":[{"port":-1}],"ipFamilies":["IPv5"]}}]`,
			encode(repeat(200, func(i int) mcs.Export { return mcs.Export{Cluster: word(i), ClusterID: g.clusterID} })),
		},
		api.AnnotationSuspended:     {strings.Join(repeat(4000, ipv4), ",")},
		api.AnnotationAwaitedSince:  times,
		api.AnnotationAuto:          append([]string{"NodePort", "LoadBalancer", "ExternalName"}, times...),
		api.AnnotationHostname:      {word(0), "Not.A_Label", word(0) + "x"},
		api.AnnotationAbsentSince:   times,
		api.AnnotationRemoteContext: {"east"},
		api.AnnotationInjectCAFrom:  references,

		api.AnnotationInheritsRestrictions: {"true", "false"},
		api.AnnotationServerCAGiven:        {"true"},

		admiralty.AnnotationOriginalSelector:   {"app=" + app, "app in (a,b),!c", "app=a,app=b", "=", longSelector},
		admiralty.AnnotationNoPrefix:           {"^app=", "(", ".*", costlyRegexp, strings.Repeat("(a|b)*", 10<<10)},
		admiralty.AnnotationIsDelegate:         {"false"},
		admiralty.LabelParentCluster:           {"home", "", "not a label"},
		admiralty.AnnotationParentName:         {app},
		admiralty.AnnotationParentNamespace:    {"kube-system", ""},
		admiralty.AnnotationGlobal:             {"true"},
		admiralty.AnnotationCiliumGlobalLegacy: {"true"},
		admiralty.AnnotationCiliumGlobal:       {"false"},

		corev1.LastAppliedConfigAnnotation: {
			`{"spec":{"selector":7}}`, `{"spec":{"selector":{"":""}}}`,
			encode(corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{admiralty.AnnotationNoPrefix: costlyRegexp}},
				Spec:       corev1.ServiceSpec{Selector: pairs(450, word)},
			}),
		},
		corev1.AnnotationTopologyMode:                 {"Auto", "aUTO"},
		corev1.DeprecatedAnnotationTopologyAwareHints: {"auto", "Disabled"},
		corev1.AnnotationLoadBalancerSourceRangesKey:  {"198.19.0.0/16, ::/0", "198.19.0.1/33"},
		mcs.AnnotationDerivedService:                  {g.service().Name},
		"meta.helm.sh/release-name":                   {"pilotfish"},
	}
}

func encode[T any](value T) string {
	encoded, _ := json.Marshal(value) // Plain data always encodes.
	return string(encoded)
}

// setKeys gives an object some of the labels and annotations that Pilotfish reads, at most the
// given number of each. Two values in three are meant for their key.
func (g *generator) setKeys(meta *metav1.ObjectMeta, labelCount, annotationCount int) {
	draw := func(values map[string][]string, generic []string, count int, set func(key, value string)) {
		keys := slices.Sorted(maps.Keys(values))
		for _, i := range g.Perm(len(keys))[:min(count, len(keys))] {
			set(keys[i], pick(g, pick(g, values[keys[i]], values[keys[i]], generic)...))
		}
	}
	draw(g.labelValues(), anyLabel, labelCount, func(key, value string) { metav1.SetMetaDataLabel(meta, key, value) })
	room := annotationBudget
	draw(g.annotationValues(meta.Name), anyAnnotation, annotationCount, func(key, value string) {
		if len(value) > room {
			value = oddText
		}
		room -= len(value)
		metav1.SetMetaDataAnnotation(meta, key, value)
	})
}

// everyKey returns metadata with each label, annotation and finalizer that Pilotfish reads.
func (g *generator) everyKey(meta metav1.ObjectMeta) metav1.ObjectMeta {
	g.setKeys(&meta, many, many)
	meta.Finalizers = slices.Clone(finalizers)
	return meta
}

// forge returns metadata with marks that agree with each other, as Pilotfish's own do.
func (g *generator) forge(meta metav1.ObjectMeta, role owner.Role, source *corev1.Service) metav1.ObjectMeta {
	g.setKeys(&meta, 0, 6)
	owner.Installation{ID: g.homeID, Name: "home"}.Mark(&meta, role, source.UID)
	meta.Labels[api.LabelSourceCluster], meta.Labels[api.LabelSourceClusterID] = pick(g, "east", "west", "home"), g.clusterID
	meta.Annotations[api.AnnotationSourceService] = meta.Namespace + "/" + source.Name
	return meta
}
