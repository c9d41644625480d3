// Command bench measures Pilotfish on real control planes, each figure beside
// its floor, and fails if one is past its limit. It is behind `make bench`.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/test/internal/bed"
)

// figure is one row of the result.
type figure struct {
	what, detail string
	value, limit float64
	// spread is the 95% interval of a ratio or, with few rounds, its range.
	spread string
}

// noLimit is for a figure that is only reported.
var noLimit = math.Inf(1)

// Each measure gets clusters of its own, so that none works among another's objects.
var measures = []struct {
	name string
	run  func(context.Context, *stage) ([]figure, error)
}{
	{"admission", measureAdmission},
	{"latency", measureLatency},
	{"latency-merged", measureMergedLatency("merged Services", bed.Options{})},
	{"latency-peers", measureMergedLatency("between peers", bed.Options{Peers: true})},
	{"throughput-300", measureThroughput(300, 8)},
	{"throughput-1000", measureThroughput(1000, 4)},
	{"size", measureSize},
	{"unshared", measureUnshared},
	{"namespaces", measureNamespaces},
	{"modes", measureModes},
	{"modes-peers", measureModesOfPeers},
	{"modes-gateways", measureModesWithGateways},
	{"links", measureLinks},
	{"fleet", measureFleet},
	{"bystander", measureBystander},
}

var (
	fleetSizes     = []int{2, 25, 255}
	mergedServices = flag.Int("fleet-services", 50, "how many Services a fleet merges")
	rounds         = flag.Int("rounds", 200, "how many times a single change is timed; an even number favours neither side")
	services       = flag.Int("services", 1000, "how many Services are at home in the size and unshared measures")
	restFor        = flag.Duration("rest", 40*time.Second, "how long the controller is watched at rest")
	profiles       = flag.String("profiles", "", "a folder to save the controller's CPU and heap profiles in")
)

func setFleetSizes(list string) error {
	fleetSizes = nil
	for text := range strings.SplitSeq(list, ",") {
		links, err := strconv.Atoi(text)
		if err != nil || links < 1 {
			return fmt.Errorf("%q is not a number of peers", text)
		}
		fleetSizes = append(fleetSizes, links)
	}
	slices.Sort(fleetSizes)
	return nil
}

func main() {
	only := flag.String("run", "", "a regexp for the measures to take: admission, latency, throughput, size, unshared, namespaces, modes, links, fleet, bystander")
	flag.Func("fleet", "the numbers of peers in the fleet measure (default 2,25,255)", setFleetSizes)
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if err := run(*only); err != nil {
		log.Fatal(err)
	}
}

func run(only string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	chosen, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	if *rounds < 1 || *mergedServices < 1 || *services < 10 {
		return errors.New("-rounds and -fleet-services must be at least 1, and -services at least 10")
	}
	if *profiles != "" {
		if err := os.MkdirAll(*profiles, 0o700); err != nil {
			return err
		}
	}
	var figures []figure
	var failures []error
	for _, measure := range measures {
		if !chosen.MatchString(measure.name) || ctx.Err() != nil {
			continue
		}
		log.Printf("Measuring %s", measure.name)
		found, err := onStage(ctx, measure.run)
		if err != nil {
			// The others still run, because a whole run is long.
			failures = append(failures, fmt.Errorf("measuring %s: %w", measure.name, err))
			log.Printf("Measuring %s failed; the cause follows the table", measure.name)
			continue
		}
		figures = append(figures, found...)
	}
	if len(figures) == 0 {
		return cmp.Or(errors.Join(failures...), errors.New("-run matches no measure; see -help"))
	}
	return errors.Join(report(figures), errors.Join(failures...))
}

// report prints the table, and fails if a figure is past its limit.
func report(figures []figure) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tRESULT\tSPREAD\tLIMIT\t\tDETAIL")
	var missed error
	for _, f := range figures {
		limit, verdict := fmt.Sprint(f.limit), "ok"
		if f.value > f.limit {
			verdict, missed = "MISSED", errors.New("a limit was missed")
		}
		if f.limit == noLimit {
			limit, verdict = "", ""
		}
		fmt.Fprintf(table, "%s\t%.4g\t%s\t%s\t%s\t%s\n", f.what, f.value, f.spread, limit, verdict, f.detail)
	}
	return errors.Join(table.Flush(), missed)
}
