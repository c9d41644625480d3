package check

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/internal/plugin/neighbours"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
)

// neighbours warns of settings and other programs that will defeat the Services. One cause that affects many
// Services, such as a DNS server, makes one finding.
func (s sharing) neighbours(ctx context.Context, traces []survey.Trace) []Finding {
	report, err := s.reader.Read(ctx, s.env, s.Survey, traces)
	if err != nil {
		return []Finding{Neighbours.fail(splitCure(err.Error()))}
	}
	var warnings []neighbours.Warning
	affected := map[string][]string{}
	for _, t := range traces {
		name := t.Key.String()
		if t.Import != nil {
			name = fmt.Sprintf("ServiceImport %s/%s", t.Import.Namespace, t.Import.Name)
		}
		for _, warning := range report.For(t.Key) {
			if affected[warning.String()] == nil {
				warnings = append(warnings, warning)
			}
			affected[warning.String()] = append(affected[warning.String()], name)
		}
	}
	var findings []Finding
	for _, warning := range warnings {
		message := abridge(affected[warning.String()]) + ", " + neighbours.Place(warning.Clusters) + warning.Cause
		findings = append(findings, Neighbours.warn(message, warning.Cure).about(string(warning.Reason)))
	}
	findings = Neighbours.orPass(findings, "no known setting or neighbour stands in a Service's way, as far as they were read")
	for _, unchecked := range report.Unchecked {
		findings = append(findings, Neighbours.skip(neighbours.Place(unchecked.Clusters)+unchecked.Cause, unchecked.Cure))
	}
	return findings
}

// proxy has a finding only if the controller's environment names a proxy that may get its requests to home.
func (c checker) proxy(ctx context.Context, pod corev1.PodSpec) (findings []Finding) {
	i := slices.IndexFunc(pod.Containers, func(container corev1.Container) bool { return container.Name == survey.InstallName })
	if i < 0 {
		return nil
	}
	var apiServer corev1.Service
	// If this read fails, the cluster IP is empty, which ProxyOf takes for not known.
	_ = c.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, &apiServer)
	warnings, known := neighbours.ProxyOf(pod.Containers[i], apiServer.Spec.ClusterIP)
	if !known {
		return []Finding{Neighbours.skip("the controller has HTTPS_PROXY, and whether NO_PROXY covers its own API server could not be read",
			"see that NO_PROXY has the cluster IP of Service default/kubernetes")}
	}
	for _, warning := range warnings {
		findings = append(findings, Neighbours.warn(warning.Cause, warning.Cure).about(string(warning.Reason)))
	}
	return findings
}
