package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// summary is what a run prints at its end.
type summary struct {
	seeds  []*seedRecord
	faults map[string]*faultRecord
	// writes are those of the rounds that came to their end.
	writes writes
}

// seedRecord counts what one seed has passed.
type seedRecord struct {
	summary *summary
	seed    uint64
	began   time.Time
	lasted  time.Duration
	// failure is nil unless the seed failed, and logs is then the folder that has its logs.
	failure error
	logs    string

	rounds, tunnelledRounds, faults, operations int
	// worstShare is the most of its budget of writes that a round has used.
	worstShare float64
}

// faultRecord sums up the faults of one kind that have passed.
type faultRecord struct {
	count, tunnelled, writes int
	lasted                   time.Duration
}

func newSummary() *summary { return &summary{faults: map[string]*faultRecord{}, writes: writes{}} }

func (s *summary) begin(seed uint64) *seedRecord {
	record := &seedRecord{summary: s, seed: seed, began: time.Now()}
	s.seeds = append(s.seeds, record)
	return record
}

func (r *seedRecord) addFault(name string, operations int, lasted time.Duration, made writes, tunnelled bool) {
	r.faults, r.operations = r.faults+1, r.operations+operations
	f := cmp.Or(r.summary.faults[name], &faultRecord{})
	f.count, f.writes, f.lasted = f.count+1, f.writes+made.total(), f.lasted+lasted
	if r.summary.faults[name] = f; tunnelled {
		f.tunnelled++
	}
}

func (r *seedRecord) addRound(made writes, budget int, tunnelled bool) {
	if r.rounds++; tunnelled {
		r.tunnelledRounds++
	}
	r.worstShare = max(r.worstShare, float64(made.total())/float64(budget))
	for kind, count := range made {
		r.summary.writes[kind] += count
	}
}

func (r *seedRecord) end(failure error) { r.failure, r.lasted = failure, time.Since(r.began) }

func (s *summary) passed() bool {
	return len(s.seeds) > 0 && !slices.ContainsFunc(s.seeds, func(r *seedRecord) bool { return r.failure != nil })
}

// String has a table of the kinds of fault, one of the kinds of write, and one of the seeds. The verdict comes last.
func (s *summary) String() string {
	var text strings.Builder
	out := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "\nFAULT\tPASSED\tWITH A TUNNEL\tMEAN SECONDS\tMEAN WRITES")
	for _, kind := range faults {
		if f := s.faults[kind.name]; f != nil {
			fmt.Fprintf(out, "%s\t%d\t%d\t%.1f\t%d\n", kind.name, f.count, f.tunnelled, f.lasted.Seconds()/float64(f.count), f.writes/f.count)
		}
	}
	fmt.Fprintln(out, "\nWRITE\tCOUNT")
	for _, kind := range slices.SortedFunc(maps.Keys(s.writes), func(a, b string) int { return cmp.Or(s.writes[b]-s.writes[a], cmp.Compare(a, b)) }) {
		fmt.Fprintf(out, "%s\t%d\n", kind, s.writes[kind])
	}
	fmt.Fprintln(out, "\nSEED\tROUNDS\tWITH A TUNNEL\tFAULTS\tMOST OF A BUDGET\tTIME\tRESULT")
	faults, operations := 0, 0
	for _, r := range s.seeds {
		result := "passed"
		if r.failure != nil {
			cause, _, _ := strings.Cut(r.failure.Error(), "\n")
			result = fmt.Sprintf("failed, with logs in %s: %.200s", r.logs, cause)
		}
		fmt.Fprintf(out, "%d\t%d\t%d\t%d\t%.0f%%\t%v\t%s\n", r.seed, r.rounds, r.tunnelledRounds, r.faults, 100*r.worstShare, r.lasted.Round(time.Second), result)
		faults, operations = faults+r.faults, operations+r.operations
	}
	fmt.Fprintf(out, "\n%s after %d faults and %d operations\n", map[bool]string{true: "PASS", false: "FAIL"}[s.passed()], faults, operations)
	out.Flush()
	return text.String()
}
