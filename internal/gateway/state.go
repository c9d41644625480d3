package gateway

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/api/v1alpha1"
	"pilotfish.dev/pilotfish/internal/kube/pods"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

const (
	stateFile    = "state.jsonl"
	saveInterval = 2 * time.Second
)

// record is one line of the saved state. Only one of its fields is set. The file is read only by the pod that wrote
// it, and so by the same release.
type record struct {
	Table    *tunnel.Table              `json:"table,omitempty"`
	Secret   map[string][]byte          `json:"secret,omitempty"`
	Service  *corev1.Service            `json:"service,omitempty"`
	Pod      *pods.Pod                  `json:"pod,omitempty"`
	Workload *v1alpha1.ExternalWorkload `json:"workload,omitempty"`
}

// keepSaving saves the state after each change, until ctx ends.
func (g *Gateway) keepSaving(ctx context.Context) {
	var failing bool
	for saves := time.Tick(saveInterval); g.options.StateDir != ""; {
		select {
		case <-ctx.Done():
			return
		case <-saves:
		}
		if g.table.Load() == nil || g.identity.Load() == nil || !g.cluster.hasBackends() || !g.unsaved.Swap(false) && !failing {
			continue
		}
		err := g.save()
		if err != nil && !failing {
			log.FromContext(ctx).Error(err, "Cannot save the state, so a restart would need the API server")
		}
		failing = err != nil
	}
}

// save replaces the file in one step, so that a container which is killed meanwhile finds the earlier one whole.
func (g *Gateway) save() error {
	name := filepath.Join(g.options.StateDir, stateFile)
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	lines := json.NewEncoder(buffered)
	g.records(func(r record) { _ = lines.Encode(r) }) // The writer keeps its first error for Flush.
	if err := errors.Join(buffered.Flush(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}

// records lists the table, the certificate, the gateway's pods, and the objects of the namespaces that share or weigh a
// Service.
func (g *Gateway) records(add func(record)) {
	table, data := g.table.Load(), g.identity.Load().data
	add(record{Table: table})
	add(record{Secret: map[string][]byte{
		corev1.TLSCertKey: data[corev1.TLSCertKey], corev1.TLSPrivateKeyKey: data[corev1.TLSPrivateKeyKey], tunnel.BundleKey: data[tunnel.BundleKey],
	}})
	if pod := g.pod.Load(); pod != nil { // A drain needs its addresses.
		add(record{Pod: pod})
	}
	services, namespaces := sets.New[types.NamespacedName](), sets.New(g.options.Namespace)
	for _, grant := range table.Grants {
		services.Insert(types.NamespacedName{Namespace: grant.Namespace, Name: grant.Service})
	}
	for _, split := range table.Splits {
		services.Insert(types.NamespacedName{Namespace: split.Namespace, Name: split.Service})
	}
	for key := range services {
		namespaces.Insert(key.Namespace)
		if svc := g.cluster.services.get(key); svc != nil {
			add(record{Service: svc})
		}
	}
	for namespace := range namespaces {
		for _, pod := range g.cluster.pods.in(namespace) {
			add(record{Pod: pod})
		}
		for _, machine := range g.cluster.workloads.in(namespace) {
			add(record{Workload: machine})
		}
	}
}

// restore starts from the saved state, if there is one. The watches replace each part of it as soon as they can.
func (g *Gateway) restore() error {
	if g.options.StateDir == "" {
		return nil
	}
	file, err := os.Open(filepath.Join(g.options.StateDir, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); lines.More(); {
		var r record
		if err := lines.Decode(&r); err != nil {
			return fmt.Errorf("reading %s: %w", file.Name(), err)
		}
		if err := g.restoreRecord(r); err != nil {
			return fmt.Errorf("restoring %s: %w", file.Name(), err)
		}
	}
	g.cluster.services.filled.Store(true)
	g.cluster.pods.filled.Store(true)
	g.cluster.workloads.filled.Store(true)
	return nil
}

func (g *Gateway) restoreRecord(r record) error {
	switch {
	case r.Table != nil:
		g.table.Store(r.Table)
	case r.Secret != nil:
		read, err := tunnel.IdentityIn(r.Secret, time.Now())
		if err != nil {
			return err
		}
		g.newest = &identity{read, r.Secret}
		g.identity.Store(g.newest)
	case r.Service != nil:
		return g.cluster.services.Add(r.Service)
	case r.Pod != nil:
		return g.cluster.pods.Add(r.Pod)
	case r.Workload != nil:
		return g.cluster.workloads.Add(r.Workload)
	}
	return nil
}
