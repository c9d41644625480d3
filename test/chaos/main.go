// Command chaos runs Pilotfish in three clusters, and edits Services, pods, exports, workloads,
// ServiceSets, namespaces, links and the gateways' replicas at random. Meanwhile it breaks the controllers,
// the API servers, the network between them and the tunnel, and refuses or undoes the controllers' writes.
// After each round the clusters must come to what an independent model says, within a budget of writes.
// It is behind `make chaos`.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/test/internal/bed"
)

type options struct {
	rounds, faults, perFault int
	kinds                    []fault
	// network, if set, is the one that home and west return to before each fault and each comparison.
	network string
}

func main() {
	o := options{kinds: faults}
	first := flag.Uint64("seed", 1, "chooses the operations and the faults, but not their timing")
	seeds := flag.Uint64("seeds", 1, "run this many seeds in turn, from -seed on, each on new clusters")
	flag.IntVar(&o.rounds, "rounds", 3, "for each seed; each ends with a comparison to the model")
	flag.IntVar(&o.faults, "faults", 0, "faults in a round (default one of each kind)")
	flag.IntVar(&o.perFault, "operations", 50, "operations around each fault")
	flag.Func("network", "return home and west to Flat or to Tunnel before each fault and each comparison", func(name string) error {
		if o.network = name; name != flat && name != tunnel {
			return errors.New("it must be Flat or Tunnel")
		}
		return nil
	})
	flag.Func("only", "inject only these kinds of fault, separated by commas:"+describeFaults(), func(names string) (err error) {
		o.kinds, err = faultsNamed(strings.Split(names, ","))
		return err
	})
	flag.Parse()
	o.faults = cmp.Or(o.faults, len(o.kinds))
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	s := newSummary()
	for seed := *first; seed < *first+*seeds && ctx.Err() == nil; seed++ {
		log.Printf("Seed %d", seed)
		record := s.begin(seed)
		if record.end(playSeed(ctx, o, record)); record.failure != nil {
			log.Printf("Seed %d failed: %v", seed, record.failure)
		}
	}
	stop()
	if fmt.Print(s); !s.passed() {
		os.Exit(1)
	}
}

// playSeed keeps the logs if it fails.
func playSeed(ctx context.Context, o options, record *seedRecord) error {
	dir, err := os.MkdirTemp("", "pilotfish-chaos-")
	if err != nil {
		return err
	}
	if err := playIn(ctx, dir, o, record); err != nil {
		record.logs = dir
		return err
	}
	return os.RemoveAll(dir)
}

func playIn(ctx context.Context, dir string, o options, record *seedRecord) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	values := map[string]string{}
	for _, cluster := range gatewayClusters {
		values[cluster] = gatewayValues
	}
	clusters, err := bed.Start(ctx, bed.Options{Dir: dir, Peers: true, Values: values, Progress: func(step string) { log.Print(step) }})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, clusters.Stop()) }()

	g := game{options: o, random: rand.New(rand.NewPCG(record.seed, 0)), cards: &deck{kinds: o.kinds}, record: record}
	if g.rig, err = newRig(ctx, clusters); err != nil {
		return err
	}
	// The first comparison also sets the baseline for leaks.
	if err := g.rig.settle(ctx); err != nil {
		return err
	}
	var failures error
	for round := range o.rounds {
		log.Printf("Round %d", round+1)
		if err := g.playRound(ctx); err != nil {
			if failures = errors.Join(fmt.Errorf("round %d: %w", round+1, err), failures); !errors.Is(err, errOverBudget) {
				break
			}
		}
	}
	return failures
}

// errOverBudget fails a seed but does not end it, since the clusters match the model and the next round can begin.
var errOverBudget = errors.New("the clusters match the model, but at too high a cost")

// game is the run of one seed.
type game struct {
	options
	rig    *rig
	random *rand.Rand
	cards  *deck
	record *seedRecord
}

func (g game) playRound(ctx context.Context) error {
	g.rig.world.allowance = 0
	made, err := g.rig.ledger.during(func() error {
		for range g.faults {
			f := g.cards.draw(g.random)
			if err := g.playFault(ctx, f); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
		return errors.Join(g.rig.useNetwork(ctx, g.network), g.rig.settle(ctx))
	})
	if err != nil {
		return err
	}
	budget := g.rig.world.allowance + g.faults*writesPerFault
	if g.record.addRound(made, budget, g.rig.world.hasTunnel()); made.total() > budget {
		return fmt.Errorf("%w: there were %d writes, and the budget is %d", errOverBudget, made.total(), budget)
	}
	log.Printf("The clusters match the model, after %d writes of a budget of %d", made.total(), budget)
	return nil
}

func (g game) playFault(ctx context.Context, f fault) error {
	log.Printf("  %s: %s", f.name, f.description)
	if err := g.rig.useNetwork(ctx, g.network); err != nil {
		return err
	}
	began := time.Now()
	made, err := g.rig.ledger.during(func() error { return g.rig.endure(ctx, g.random, f, g.perFault) })
	if err := errors.Join(err, g.rig.guard.violation()); err != nil {
		return err
	}
	g.record.addFault(f.name, g.perFault, time.Since(began), made, g.rig.world.hasTunnel())
	return nil
}
