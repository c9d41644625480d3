//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/internal/kube/settings"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/checkout"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/lan"
)

const servicesNamespace = "shop"

func serviceName(n int) string { return fmt.Sprint("web-", n) }

// startCluster starts the one API server that both gateways read, with a ready pod for each Service. Every pod has the
// backend's address.
func (s *stage) startCluster(ctx context.Context, network *lan.LAN) (*cluster.Cluster, error) {
	machine, err := network.AddMachine(ctx)
	if err != nil {
		return nil, err
	}
	api, err := cluster.Start(ctx, cluster.Spec{Name: "api", Dir: filepath.Join(s.dir, "api"), Host: machine.Host, ServiceRanges: []string{"10.96.0.0/16"}})
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		api.ApplyFiles(ctx, checkout.Path("manifests/crds/pilotfish.dev_externalworkloads.yaml")),
		api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: servicesNamespace}}),
	); err != nil {
		return nil, err
	}
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(16)
	for n := range s.services {
		writers.Go(func() error { return s.createService(ctx, api, serviceName(n)) })
	}
	return api, writers.Wait()
}

func (s *stage) createService(ctx context.Context, api *cluster.Cluster, name string) error {
	labels := map[string]string{"app": name}
	pod := cluster.NewPod(servicesNamespace, name, labels)
	if err := api.CreatePod(ctx, pod); err != nil {
		return err
	}
	ip := s.home.Addr.String()
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	if err := api.Status().Update(ctx, pod); err != nil {
		return err
	}
	return api.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: servicesNamespace, Name: name},
		Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{
			{Name: "tcp", Port: backendPort}, {Name: "udp", Port: backendPort, Protocol: corev1.ProtocolUDP},
		}},
	})
}

// tableOf returns a table in which a side shares every Service, and has a port for each of the other side's.
// The first Service is weighted too, between its own pod and a leg that has the same address.
func (s *stage) tableOf(on *side, services []corev1.Service) *tunnel.Table {
	peer := s.other(on)
	table := &tunnel.Table{Generation: 1, ClusterID: on.name, Peers: []tunnel.Peer{{
		ID: peer.name, Name: peer.name, Bundle: string(peer.secret[tunnel.BundleKey]),
		CertificateName: certificateName(peer.name), Addresses: []string{peer.at(gatewayExit)},
	}}}
	for i, svc := range services {
		route := tunnel.Route{Receiver: svc.UID, Peer: peer.name, Target: tunnel.Target{
			Namespace: svc.Namespace, Service: svc.Name, Port: backendPort, Protocol: corev1.ProtocolTCP,
		}}
		table.Grants = append(table.Grants, tunnel.Grant{Namespace: svc.Namespace, Service: svc.Name, UID: svc.UID, Peers: []string{peer.name}})
		table.Listeners = append(table.Listeners, tunnel.Listener{Route: route, Local: gatewayFirst + int32(i)})
		if i == 0 {
			route.Protocol = corev1.ProtocolUDP
			table.Listeners = append(table.Listeners, tunnel.Listener{Route: route, Local: gatewayUDP})
		}
	}
	first := &services[0]
	table.Listeners = append(table.Listeners, tunnel.Listener{Route: tunnel.WeightedRoute(first, first.Spec.Ports[0]), Local: gatewayWeighted})
	table.Splits = []tunnel.Split{{
		Receiver: first.UID, Namespace: first.Namespace, Service: first.Name, Home: on.name, Weights: settings.Weights{on.name: 90, peer.name: 10},
		Legs: []tunnel.Leg{{
			Cluster: peer.name, Port: backendPort, Protocol: corev1.ProtocolTCP, Addresses: []netip.AddrPort{netip.AddrPortFrom(s.home.Addr, backendPort)},
		}},
	}}
	return table
}

// startGateway does the controller's part for one side, in a namespace of that side's name, and runs its gateway.
func (s *stage) startGateway(ctx context.Context, api *cluster.Cluster, on *side) error {
	services, err := api.Clientset.CoreV1().Services(servicesNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: on.name, Name: name} }
	table := &corev1.ConfigMap{ObjectMeta: named(tunnel.TableName)}
	s.tableOf(on, services.Items).StoreIn(table)
	if err := errors.Join(
		api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: on.name}}),
		api.Create(ctx, &corev1.Secret{ObjectMeta: named("certificate"), Data: on.secret}),
		api.Create(ctx, &corev1.ConfigMap{ObjectMeta: named(tunnel.ReportsName)}),
		api.Create(ctx, table),
	); err != nil {
		return err
	}
	profiling := "0"
	if s.profiles != "" {
		profiling = on.at(gatewayProfiling)
	}
	state := filepath.Join(s.dir, on.name+"-state")
	if err := os.Mkdir(state, 0o700); err != nil {
		return err
	}
	return s.launch(on, gateway, nil, pilotfishIn(s.dir), "gateway", "--kubeconfig", api.KubeconfigFile(), "--namespace", on.name,
		"--pod", on.name, "--certificate-secret", "certificate", "--bind-address", on.at(gatewayExit), "--state-dir", state,
		"--metrics-bind-address", on.at(8080), "--health-probe-bind-address", on.at(8081), "--pprof-bind-address", profiling)
}

// saveProfiles stores one profile of each gateway, if -profiles asks for them.
func (s *stage) saveProfiles(ctx context.Context, name, path string) error {
	if s.profiles == "" {
		return nil
	}
	var both errgroup.Group
	for _, on := range s.sides() {
		both.Go(func() error {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+on.at(gatewayProfiling)+"/debug/pprof/"+path, nil)
			if err != nil {
				return err
			}
			answer, err := new(http.Transport).RoundTrip(request) // The default client would use the environment's proxy.
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			profile, err := io.ReadAll(answer.Body)
			return errors.Join(err, os.WriteFile(filepath.Join(s.profiles, name+"-"+on.name+".pprof"), profile, 0o600))
		})
	}
	return both.Wait()
}
