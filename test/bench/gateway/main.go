//go:build linux

// Command gateway measures a pair of gateways beside a pair of HAProxy, a multiplexing relay and a direct connection,
// and fails if a figure is past its limit. It is behind `make bench-gateway`, and docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"pilotfish.dev/pilotfish/test/internal/programs"
	"pilotfish.dev/pilotfish/test/internal/sandbox"
)

// roleVariable has this program run as one of the bench's servers.
const roleVariable = "PILOTFISH_BENCH_ROLE"

func main() {
	if role := os.Getenv(roleVariable); role != "" {
		log.Fatal(play(role, os.Args[1:]))
	}
	sandbox.Main(sandbox.Job{Name: "pilotfish-bench", Prepare: prepare, Run: run})
}

func pilotfishIn(dir string) string { return filepath.Join(dir, "pilotfish") }

// prepare gets the programs, since nothing can be downloaded in a sandbox.
func prepare(ctx context.Context, dir string) error {
	for _, program := range []string{"haproxy", "ip", "nsenter"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH; on Debian or Ubuntu, run: apt-get install haproxy iproute2 util-linux", program)
		}
	}
	for _, program := range []programs.Program{programs.Etcd, programs.APIServer, programs.ControllerManager, programs.Kubectl} {
		if _, err := programs.Path(ctx, program); err != nil {
			return err
		}
	}
	return programs.BuildStatic(ctx, "./cmd/pilotfish", pilotfishIn(dir))
}

func run(box *sandbox.Sandbox) error {
	only := flag.String("run", "", "a regexp for the measures to take: memory, throughput, round-trip, connect, weighted, burst, udp")
	services := flag.Int("services", 1000, "how many Services each gateway carries")
	profiles := flag.String("profiles", "", "a folder, by its absolute path, for the gateways' profiles under each measure")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	chosen, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	taken := slices.DeleteFunc(measures(), func(m measure) bool { return !chosen.MatchString(m.name) })
	switch {
	case len(taken) == 0:
		return errors.New("-run matches no measure; see -help")
	case *services < 1 || *services > 10000:
		return errors.New("-services must be from 1 to 10000")
	}

	// The sandbox ends every server when this function returns.
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	s := &stage{dir: box.Dir, services: *services, profiles: *profiles}
	if err := s.start(ctx, box); err != nil {
		return err
	}
	var rows []row
	for _, m := range taken {
		log.Printf("Measuring %s", m.name)
		found, err := m.take(ctx, s)
		if err != nil {
			return errors.Join(fmt.Errorf("measuring %s: %w", m.name, err), report(rows))
		}
		for _, r := range found {
			log.Printf("%s: %s", r.what, strings.Join(r.cells(), "  "))
		}
		rows = append(rows, found...)
	}
	resumed, err := s.haproxyResumptions(ctx)
	if err != nil {
		return err
	}
	log.Print(resumed)
	return report(rows)
}

// row is one line of the result.
type row struct {
	what   string
	values map[contender]float64
	limit  limit
}

// limit bounds the gateway's figure. The zero value bounds nothing.
type limit struct {
	// atMost and atLeast are multiples of HAProxy's figure. absolute is a maximum in the row's own unit.
	atMost, atLeast, absolute float64
}

func (r row) cells() (cells []string) {
	for _, c := range everyone {
		cell := "-"
		if value, took := r.values[c]; took {
			cell = fmt.Sprintf("%.1f", value)
		}
		cells = append(cells, cell)
	}
	return cells
}

func (r row) judge() (text string, missed bool) {
	ours := r.values[gateway]
	switch ratio, l := ours/r.values[haproxy], r.limit; {
	case l.absolute > 0:
		return fmt.Sprintf("\t<= %g", l.absolute), ours > l.absolute
	case l.atMost > 0:
		return fmt.Sprintf("%.2f\t<= %g", ratio, l.atMost), ratio > l.atMost
	case l.atLeast > 0:
		return fmt.Sprintf("%.2f\t>= %g", ratio, l.atLeast), ratio < l.atLeast
	case r.values[haproxy] > 0:
		return fmt.Sprintf("%.2f\t", ratio), false
	default:
		return "\t", false
	}
}

func report(rows []row) (failure error) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tGATEWAY\tHAPROXY\tHTTP/2\tDIRECT\tRATIO\tLIMIT\t")
	for _, r := range rows {
		verdict, missed := r.judge()
		if verdict += "\t"; missed {
			verdict, failure = verdict+"MISSED", errors.New("a limit was missed")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", r.what, strings.Join(r.cells(), "\t"), verdict)
	}
	return errors.Join(table.Flush(), failure)
}
