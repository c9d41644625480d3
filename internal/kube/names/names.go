// Package names generates the names of the objects that Pilotfish makes. It is in the facts layer (internal/kube),
// and the planners, controllers and plugin use it. Clusters store these names, so a result must not change between
// releases. A name is never parsed to find what it was made from: labels and annotations say that.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

const hashLength = 10

// Join returns the parts with hyphens between them, or a Unique name if that is not a valid DNS label.
func Join(parts ...string) string {
	if name := strings.Join(parts, "-"); len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	return Unique(parts)
}

// Unique returns a DNS label that starts with as much of the readable parts as fits, and ends in a hash of those
// and the hidden ones. Different lists of parts give different names, even if they read the same when joined.
func Unique(readable []string, hidden ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q%+q", readable, hidden))
	hash := hex.EncodeToString(sum[:hashLength/2])

	stem := strings.TrimLeft(strings.Map(labelRune, strings.ToLower(strings.Join(readable, "-"))), "-")
	stem = strings.TrimRight(stem[:min(len(stem), maxStem)], "-")
	if stem == "" {
		return hash
	}
	return stem + "-" + hash
}

// Exposure returns the name of a Service's exposure or, given a hostname, of the exposure for that one pod.
func Exposure(service string, uid types.UID, hostname string) string {
	if hostname == "" {
		return Unique([]string{service, "exposed"}, string(uid))
	}
	return Unique([]string{service, hostname, "exposed"}, string(uid))
}

// StandIn returns the name of a headless Service's stand-in for a pod in a source cluster.
func StandIn(service string, uid types.UID, hostname, source, sourceID string) string {
	readable := slices.DeleteFunc([]string{service, hostname, source}, func(part string) bool { return part == "" })
	return Unique(readable, string(uid), sourceID, hostname)
}

// Companion returns the name of the Service that lists a weighted Service's local backends.
func Companion(service string, uid types.UID) string {
	return Unique([]string{service, "local"}, string(uid))
}

// Claim returns the name of the slice that says which Pilotfish writes a Service's endpoints. Every installation
// arrives at the same name, so only one of them can hold it. The slice has no endpoints, so no reader misses it
// if the Service's name is cut.
func Claim(service string, uid types.UID) string {
	return Unique([]string{service, "claim"}, string(uid))
}

// labelRune replaces what a DNS label cannot hold, such as the dots that most kinds allow in their names.
func labelRune(r rune) rune {
	if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
		return r
	}
	return '-'
}
