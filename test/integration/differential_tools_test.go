package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"

	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/process"
)

// authorTool is one of the ways in which people write a Service's selector.
type authorTool string

const (
	clientSideApply authorTool = "kubectl apply"
	serverSideApply authorTool = "kubectl apply --server-side"
	kubectlPatch    authorTool = "kubectl patch"
	kubectlReplace  authorTool = "kubectl replace"
	kubectlSet      authorTool = "kubectl set selector"
	clientSideHelm  authorTool = "helm upgrade --server-side=false"
	serverSideHelm  authorTool = "helm upgrade --server-side=true"
)

// manifestTools can create a Service as well as change it.
var manifestTools = []authorTool{clientSideApply, serverSideApply, clientSideHelm, serverSideHelm}

func (tool authorTool) isServerSide() bool {
	return tool == serverSideApply || tool == serverSideHelm
}

// write sends svc to home with the real program.
func (tool authorTool) write(t *testing.T, svc *corev1.Service, flags ...string) (process.Output, error) {
	t.Helper()
	return tool.writeTo(t, home, svc, flags...)
}

func (tool authorTool) writeTo(t *testing.T, c *cluster.Cluster, svc *corev1.Service, flags ...string) (out process.Output, err error) {
	t.Helper()
	command := append(strings.Fields(string(tool)), "--namespace", svc.Namespace)
	run := c.Kubectl
	switch tool {
	case kubectlPatch:
		selector, err := json.Marshal(svc.Spec.Selector)
		must(t, err)
		command = append(command, "service", svc.Name, "--patch", `{"spec":{"selector":`+string(selector)+`}}`)
	case kubectlSet:
		command = append(command, "service", svc.Name, labels.Set(svc.Spec.Selector).String())
	case clientSideHelm, serverSideHelm:
		run = c.Helm
		command = append(command, svc.Name, chartOf(t, svc), "--install", "--take-ownership", "--disable-openapi-validation")
	default:
		command = append(command, "--filename", manifestFileOf(t, t.TempDir(), svc), "--validate=false")
	}
	// A replace reads before it writes, and the controller may write in between.
	overtaken := func(err error) bool { return strings.Contains(err.Error(), "the object has been modified") }
	err = retry.OnError(retry.DefaultRetry, overtaken, func() (err error) {
		out, err = run(t.Context(), append(command[1:], flags...)...)
		return err
	})
	return out, err
}

// store is write for one that must succeed. It returns what was stored.
func (tool authorTool) store(t *testing.T, svc *corev1.Service, flags ...string) *corev1.Service {
	t.Helper()
	return tool.storeIn(t, home, svc, flags...)
}

func (tool authorTool) storeIn(t *testing.T, c *cluster.Cluster, svc *corev1.Service, flags ...string) *corev1.Service {
	t.Helper()
	_, err := tool.writeTo(t, c, svc, flags...)
	must(t, err)
	return get[corev1.Service](t, c, svc.Namespace, svc.Name)
}

// authored returns the Service web with a selector in the form "k=v,k=v".
func authored(t *testing.T, namespace, selector string, annotations map[string]string) *corev1.Service {
	t.Helper()
	svc := newService(namespace, "web")
	parsed, err := labels.ConvertSelectorToLabelsMap(selector)
	must(t, err)
	svc.Spec.Selector, svc.Annotations = parsed, annotations
	return svc
}

func manifestFileOf(t *testing.T, dir string, svc *corev1.Service) string {
	t.Helper()
	typed := *svc
	typed.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
	content, err := json.Marshal(&typed)
	must(t, err)
	file := filepath.Join(dir, "service.yaml")
	must(t, os.WriteFile(file, content, 0o600))
	return file
}

func chartOf(t *testing.T, svc *corev1.Service) string {
	t.Helper()
	chart := t.TempDir()
	templates := filepath.Join(chart, "templates")
	must(t, os.Mkdir(templates, 0o700))
	must(t, os.WriteFile(filepath.Join(chart, "Chart.yaml"), []byte("{apiVersion: v2, name: service, version: 1.0.0}"), 0o600))
	manifestFileOf(t, templates, svc)
	return chart
}
