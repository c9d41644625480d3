package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/install"
)

// table is the part of a gateway's stored configuration that the model speaks of.
type table struct {
	Peers     []struct{ ID string }
	Listeners []listener
	Grants    []grant
	Splits    []split
}

const (
	// The names of the ConfigMaps that hold the table, and the card that peers read.
	tableName, cardName = "pilotfish-gateway-table", "pilotfish-gateway"
	tableKey            = "table.json.gz"
	// portHold is how long a freed port stays in the table.
	portHold = 10 * time.Minute
)

// listener is a port of the gateway. One that is freed, like a split that is retired, is only kept for nodes that lag.
type listener struct {
	Receiver types.UID
	// Peer is the ID of the cluster that it leads to. It is empty for a weighted Service's own port.
	Peer                         string
	Namespace, Service, Hostname string
	Port, Local                  int32
	// Freed is in Unix milliseconds.
	Freed int64
}

// grant lets the peers with some IDs reach a Service.
type grant struct {
	UID                types.UID
	Namespace, Service string
	Peers              []string
}

type split struct {
	Receiver                 types.UID
	Namespace, Service, Home string
	Retired                  bool
	Weights                  weights
	Legs                     []leg
}

// leg is the way from a port of a weighted Service to another cluster's backends.
type leg struct {
	Cluster   string
	Port      int32
	Standing  int
	Addresses []string
	Peer      string
	PeerPort  int32
}

// drainedStanding is that of a leg to a drained cluster. A live one has 0.
const drainedStanding = 1

// tableOf returns what is in use in a cluster's table, and the freed ports that should have left it, but for the hostile tenant's.
func (r *rig) tableOf(ctx context.Context, cluster string) (t table, err error) {
	if !slices.Contains(gatewayClusters, cluster) {
		return t, nil
	}
	var stored corev1.ConfigMap
	if err := r.clusters[cluster].Get(ctx, client.ObjectKey{Namespace: install.Namespace, Name: tableName}, &stored); err != nil {
		return t, err
	}
	expanded, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[tableKey]))
	if err == nil {
		err = json.NewDecoder(expanded).Decode(&t)
	}
	if err != nil {
		return t, fmt.Errorf("reading the gateway's table in %s: %w", cluster, err)
	}
	t.Listeners = slices.DeleteFunc(t.Listeners, func(l listener) bool {
		return l.Freed != 0 && time.Since(time.UnixMilli(l.Freed)) < portHold+promptly || l.Namespace == hostile
	})
	t.Grants = slices.DeleteFunc(t.Grants, func(g grant) bool { return g.Namespace == hostile })
	t.Splits = slices.DeleteFunc(t.Splits, func(s split) bool { return s.Retired || s.Namespace == hostile })
	return t, nil
}

// splitOf returns the split of a Service, which is zero if it has none.
func (t table) splitOf(at id) split {
	for _, s := range t.Splits {
		if s.Namespace == at.namespace && s.Service == at.name {
			return s
		}
	}
	return split{}
}
