package pool

import (
	"math"
	"time"
)

// phaseOf returns the phase of the nth link. Steps of the golden ratio spread any number of links evenly, with no
// need to know how many will follow.
func phaseOf(n int) float64 {
	_, fraction := math.Modf(float64(n) * math.Phi)
	return fraction
}

// Links are probed less often once they would make more than probesPerSecond together. In a mesh, that also bounds the
// probes that each API server gets from all of its peers.
const (
	probesPerSecond  = 25
	maxProbeInterval = 10 * time.Second
)

// interval returns the time between the link's probes. It stays a small part of the grace period, which begins at the
// last answer.
func (s *supervisor) interval() time.Duration {
	links := s.pool.Links()
	stretched := min(time.Duration(len(links))*time.Second/probesPerSecond, maxProbeInterval)
	if link := links.Named(s.name); link != nil {
		stretched = min(stretched, link.GracePeriod()/6)
	}
	return max(probeInterval, stretched)
}

// shareOf returns the link's phase as a part of an interval.
func (s *supervisor) shareOf(interval time.Duration) time.Duration {
	return time.Duration(s.phase * float64(interval))
}
