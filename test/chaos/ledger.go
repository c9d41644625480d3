package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/wait"
)

// Each of these adds to the writes that a round may cost in all clusters, refused ones included.
const (
	writesPerOperation, writesPerFault = 4, 60
	// writesPerTunnelledOperation is added while there is a tunnel. An operation may then change a route or a grant, and
	// each replica reports every table that it loads.
	writesPerTunnelledOperation = 1
	// writesPerSwitch is for a change of the network between home and west, which replaces every slice between them.
	writesPerSwitch = 100
)

// budget limits the writes in some namespaces while one fault lasts. It grows by one each
// second, for retries. A loop that nothing brakes makes many more in that time.
type budget struct {
	// what names the places in a message.
	what    string
	places  []place
	initial int
}

// place is a namespace in a cluster.
type place struct{ cluster, namespace string }

// canaryBudget leaves out east, whose copies come and go as its link is edited.
var canaryBudget = budget{"the canaries", []place{{home, canary}, {west, canary}}, 50}

// writes are counted by kind, such as "patch services/status".
type writes map[string]int

func (w writes) total() (sum int) {
	for _, count := range w {
		sum += count
	}
	return sum
}

// ledger counts Pilotfish's writes in the audit logs. Unlike Cluster.Writes, it keeps only counts, and
// follows a log into its next file, because a run may last for hours.
type ledger struct {
	clusters map[string]*cluster.Cluster
	offsets  map[string]int64
	counts   map[place]int
	kinds    writes
}

func newLedger(clusters map[string]*cluster.Cluster) *ledger {
	return &ledger{clusters: clusters, offsets: map[string]int64{}, counts: map[place]int{}, kinds: writes{}}
}

// during returns the writes that are made while a function runs, and its error.
func (l *ledger) during(run func() error) (writes, error) {
	if err := l.catchUp(); err != nil {
		return nil, err
	}
	before := maps.Clone(l.kinds)
	err, made := errors.Join(run(), l.catchUp()), writes{}
	for kind, count := range l.kinds {
		if count > before[kind] {
			made[kind] = count - before[kind]
		}
	}
	return made, err
}

func (l *ledger) within(places []place) (sum int, err error) {
	err = l.catchUp()
	for _, at := range places {
		sum += l.counts[at]
	}
	return sum, err
}

// meter returns a check that the writes from now on are within a budget.
func (l *ledger) meter(b budget) (check func() error, err error) {
	before, err := l.within(b.places)
	began := time.Now()
	return func() error {
		now, err := l.within(b.places)
		lasted := time.Since(began).Round(time.Millisecond)
		if writes, allowed := now-before, b.initial+int(lasted.Seconds()); writes > allowed {
			return fmt.Errorf("%s cost %d writes in %v, and the budget is %d: %w", b.what, writes, lasted, allowed, wait.ErrHopeless)
		}
		return err
	}, err
}

func (l *ledger) catchUp() error {
	for name := range l.clusters {
		lines, err := l.newLines(name)
		if err != nil {
			return err
		}
		for line := range bytes.Lines(lines) {
			var event auditv1.Event
			if err := json.Unmarshal(line, &event); err != nil {
				return fmt.Errorf("reading the audit log of %s: %w", name, err)
			}
			// Events are left out, because they are sent some time after their cause.
			if ref := event.ObjectRef; event.Stage == auditv1.StageRequestReceived && ref != nil && ref.Resource != "events" {
				l.counts[place{name, ref.Namespace}]++
				l.kinds[kindOf(event.Verb, ref)]++
			}
		}
	}
	return nil
}

// kindOf also names a ConfigMap, because each of ours has a job of its own.
func kindOf(verb string, ref *auditv1.ObjectReference) string {
	if ref.Resource == "configmaps" {
		return verb + " " + path.Join(ref.Resource, ref.Name)
	}
	return verb + " " + path.Join(ref.Resource, ref.Subresource)
}

// newLines returns the whole lines that a cluster's audit log has gained.
func (l *ledger) newLines(name string) ([]byte, error) {
	file, err := os.Open(l.clusters[name].File("audit.jsonl"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() < l.offsets[name] { // The API server begins a new file after 100 MB.
		l.offsets[name] = 0
	}
	gained, err := io.ReadAll(io.NewSectionReader(file, l.offsets[name], info.Size()-l.offsets[name]))
	gained = gained[:bytes.LastIndexByte(gained, '\n')+1]
	l.offsets[name] += int64(len(gained))
	return gained, err
}
