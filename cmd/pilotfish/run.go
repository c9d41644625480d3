package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	webhookserver "sigs.k8s.io/controller-runtime/pkg/webhook"

	"pilotfish.dev/pilotfish/certs"
	"pilotfish.dev/pilotfish/reconcile"
	"pilotfish.dev/pilotfish/webhook"
)

const (
	leaseName = "pilotfish"
	// renewDeadline bounds each request for the Lease. The value is controller-runtime's default.
	renewDeadline = 10 * time.Second
)

func run(ctx context.Context, o options) error {
	if err := o.completeGateway(); err != nil {
		return err
	}
	o.begin("clusterName", o.reconcile.ClusterName)
	go returnMemory(ctx)

	secret := types.NamespacedName{Namespace: o.reconcile.Namespace, Name: o.certificateSecret}
	serving := certs.NewServing(secret)
	mgr, err := newManager(ctx, o, serving)
	if err != nil {
		return err
	}
	if o.selfManaged {
		if err := certs.SelfManage(mgr, secret, o.lifetimes); err != nil {
			return fmt.Errorf("setting up the self-managed certificate: %w", err)
		}
	}
	webhook.Register(mgr.GetWebhookServer(), webhook.Options{
		Namespace:          o.reconcile.Namespace,
		ServiceAnnotations: o.reconcile.ServiceAnnotations,
		MergingManagers:    o.reconcile.MergingManagers,
	})
	// Readiness decides which replicas get admission requests, so it checks only what admission needs.
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("certificate", serving.Ready),
		mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
		serving.Watch(ctx, mgr.GetCache()),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func loadConfig(kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no cluster to run against; run Pilotfish in a pod, or give --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("loading this cluster's kubeconfig: %w", err)
	}
	config.UserAgent = "pilotfish/" + buildVersion()
	config.QPS = -1 // The number of workers limits our load, and API Priority and Fairness does the rest.
	return config, nil
}

func newManager(ctx context.Context, o options, serving *certs.Serving) (manager.Manager, error) {
	config, err := loadConfig(o.kubeconfig)
	if err != nil {
		return nil, err
	}
	metrics, err := o.metricsOptions(serving.GetCertificate)
	if err != nil {
		return nil, err
	}
	if o.leaderElect {
		if o.reconcile.Lease, err = newLock(config, o.reconcile.Namespace); err != nil {
			return nil, err
		}
	}
	o.reconcile.LocalKeys = append(o.reconcile.LocalKeys, o.extraLocalKeys...)
	return reconcile.NewManager(ctx, config, manager.Options{
		Metrics:                metrics,
		HealthProbeBindAddress: o.healthAddress,
		PprofBindAddress:       o.pprofAddress,
		WebhookServer: webhookserver.NewServer(webhookserver.Options{
			Host:    o.webhook.host,
			Port:    o.webhook.port,
			TLSOpts: []func(*tls.Config){func(c *tls.Config) { c.GetCertificate = serving.GetCertificate }},
		}),
	}, o.reconcile)
}

// newLock returns the lock for leader election. Unlike controller-runtime's, it records no Events: the Lease and
// the log already say who leads, and a restart should write nothing but the Lease.
func newLock(config *rest.Config, namespace string) (resourcelock.Interface, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("naming this replica: %w", err)
	}
	holder := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	return resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, namespace, leaseName, holder, config, renewDeadline)
}
