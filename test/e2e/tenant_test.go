//go:build e2e && linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/echo"
	"pilotfish.dev/pilotfish/test/internal/fleet"
	"pilotfish.dev/pilotfish/test/internal/images"
)

// Keys and values are spelled out in these tests, as users type them.
const (
	appLabel      = "app"
	delegateLabel = "multicluster.admiralty.io/app"
)

// notOptedIn is the mode of a namespace with no label.
const notOptedIn = ""

// drainSeconds is the preStop delay of an app's pods: the time that every cluster
// has to stop sending them requests.
const drainSeconds = 5

// tenant is a namespace that exists in every cluster, for one test.
type tenant struct {
	*fleet.Fleet
	namespace string
}

// newTenant opts the namespace in, in the given mode: everywhere for merge, and otherwise at home.
func newTenant(t *testing.T, f *fleet.Fleet, mode string) *tenant {
	t.Helper()
	tn := &tenant{Fleet: f, namespace: "test-" + rand.String(5)}
	for _, m := range f.Members() {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tn.namespace}}
		if mode == "merge" || m == f.Home && mode != notOptedIn {
			namespace.Labels = map[string]string{"pilotfish.dev/mode": mode}
		}
		must(t, m.Create(t.Context(), namespace))
		cleanup(t, func(ctx context.Context) error {
			if m.IsOff() {
				return nil
			}
			return client.IgnoreNotFound(m.Delete(ctx, namespace))
		})
	}
	cleanup(t, func(ctx context.Context) error {
		var crashes error
		for _, m := range f.Running() {
			crashes = errors.Join(crashes, m.CheckHealth(ctx))
		}
		if t.Failed() || crashes != nil {
			for _, m := range f.Running() {
				t.Logf("\n%s", describe(m, tn.namespace))
			}
		}
		return crashes
	})
	return tn
}

func (tn *tenant) kubectl(t *testing.T, m *fleet.Member, args ...string) {
	t.Helper()
	_, err := m.Kubectl(t.Context(), append(args, "--namespace", tn.namespace)...)
	must(t, err)
}

func (tn *tenant) apply(t *testing.T, m *fleet.Member, manifest string) {
	t.Helper()
	_, err := m.KubectlWithInput(t.Context(), manifest, "apply", "--namespace", tn.namespace, "--filename=-")
	must(t, err)
}

func (tn *tenant) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: tn.namespace, Name: name}
}

// createService makes a Service at home that selects app=name, and returns its URL.
func (tn *tenant) createService(t *testing.T, name string, annotations map[string]string) string {
	t.Helper()
	return tn.createServiceIn(t, tn.Home, name, annotations)
}

// createServiceEverywhere is createService for web, in every cluster.
func (tn *tenant) createServiceEverywhere(t *testing.T) (url string) {
	t.Helper()
	for _, m := range tn.Members() {
		url = tn.createServiceIn(t, m, "web", nil)
	}
	return url
}

func (tn *tenant) createServiceIn(t *testing.T, m *fleet.Member, name string, annotations map[string]string) string {
	t.Helper()
	must(t, m.Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: tn.namespace, Name: name, Annotations: annotations},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{appLabel: name},
			Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
		},
	}))
	return "http://" + name
}

// echoPod describes a pod that answers with its own name and its cluster's.
func echoPod(m *fleet.Member) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name:  "echo",
		Image: images.Echo,
		Args:  []string{fmt.Sprint("--listen=:", echo.Port), fmt.Sprint("--streams=:", echo.StreamPort), "--cluster=" + m.Name, "--pod=$(POD)"},
		Env: []corev1.EnvVar{{
			Name:      "POD",
			ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
		}},
		Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: echo.Port}},
		ReadinessProbe: &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromString("http")}},
			PeriodSeconds:  1,
			TimeoutSeconds: 5,
		},
	}}}
}

// app is a Deployment of echo pods.
type app struct {
	tenant *tenant
	member *fleet.Member
	name   string
	labels map[string]string
}

// deploy makes an app whose pods have label=name. It does not wait for them.
func (tn *tenant) deploy(t *testing.T, m *fleet.Member, label, name string, replicas int32) *app {
	t.Helper()
	pod := echoPod(m)
	pod.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: drainSeconds}}}
	return tn.deployPods(t, m, label, name, replicas, pod)
}

// deployPods is deploy for pods of the caller's design.
func (tn *tenant) deployPods(t *testing.T, m *fleet.Member, label, name string, replicas int32, pod corev1.PodSpec) *app {
	t.Helper()
	a := &app{tenant: tn, member: m, name: name, labels: map[string]string{label: name}}
	must(t, m.Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: tn.namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: a.labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.labels}, Spec: pod},
		},
	}))
	return a
}

func (a *app) scale(t *testing.T, replicas int) {
	t.Helper()
	a.tenant.kubectl(t, a.member, "scale", "deployment", a.name, fmt.Sprint("--replicas=", replicas))
}

// roll replaces every pod, and waits until the old ones are gone.
func (a *app) roll(t *testing.T) {
	t.Helper()
	a.tenant.kubectl(t, a.member, "rollout", "restart", "deployment", a.name)
	a.settled(t)
}

// settled returns the pods once all are current and ready, and none is terminating.
func (a *app) settled(t *testing.T) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	eventually(t, fmt.Sprintf("%s in %s to settle", a.name, a.member.Name), func(ctx context.Context) error {
		var deployment appsv1.Deployment
		if err := a.member.Get(ctx, a.tenant.key(a.name), &deployment); err != nil {
			return err
		}
		want, status := *deployment.Spec.Replicas, deployment.Status
		if status.ObservedGeneration != deployment.Generation || status.Replicas != want || status.UpdatedReplicas != want || status.ReadyReplicas != want {
			return fmt.Errorf("at generation %d its status is %+v", deployment.Generation, status)
		}
		ofDeployments := client.HasLabels{appsv1.DefaultDeploymentUniqueLabelKey}
		if err := a.member.List(ctx, &pods, client.InNamespace(a.tenant.namespace), client.MatchingLabels(a.labels), ofDeployments); err != nil {
			return err
		}
		if len(pods.Items) != int(want) {
			return fmt.Errorf("it has %d pods, and wants %d", len(pods.Items), want)
		}
		return nil
	})
	return pods.Items
}

// identities waits until the apps have settled, and returns how their pods answer.
func identities(t *testing.T, apps ...*app) []echo.Identity {
	t.Helper()
	var all []echo.Identity
	for _, a := range apps {
		for _, pod := range a.settled(t) {
			all = append(all, echo.Identity{Cluster: a.member.Name, Pod: pod.Name})
		}
	}
	return all
}
