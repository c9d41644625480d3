package settings

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"pilotfish.dev/pilotfish/api"
)

// MaxWeight is the greatest weight that a cluster can have.
const MaxWeight = 1000

// NoWeights is the value of the weights annotation by which a Service declines its namespace's default.
const NoWeights = "None"

const weightsExample = `as in "home=90, east=10"`

// Weights gives each cluster, by name, its part of a Service's new connections. One that is not named has 0.
type Weights map[string]int

// String returns the weights in the form that ParseWeights reads, sorted by name.
func (w Weights) String() string {
	pairs := make([]string, 0, len(w))
	for _, name := range slices.Sorted(maps.Keys(w)) {
		pairs = append(pairs, name+"="+strconv.Itoa(w[name]))
	}
	return strings.Join(pairs, ", ")
}

// ParseWeights reads the value of the weights annotation. It returns nil for NoWeights.
func ParseWeights(value string) (Weights, error) {
	if len(value) > maxListBytes {
		return nil, fmt.Errorf("the list has %d bytes, and the limit is %d; leave out the clusters of weight 0", len(value), maxListBytes)
	}
	if strings.EqualFold(trim(value), NoWeights) {
		return nil, nil
	}
	weights, total := Weights{}, 0
	for pair := range strings.SplitSeq(value, ",") {
		if pair = trim(pair); pair == "" {
			continue
		}
		name, weight, err := parseWeight(pair)
		if _, repeated := weights[name]; err == nil && repeated {
			err = fmt.Errorf("%s is named twice; give each cluster one weight", name)
		}
		if err != nil {
			return nil, fmt.Errorf("%w, %s", err, weightsExample)
		}
		weights[name], total = weight, total+weight
	}
	if total == 0 {
		return nil, fmt.Errorf("no cluster has a weight above 0; give one to at least one cluster, %s, or remove the annotation", weightsExample)
	}
	return weights, nil
}

func parseWeight(pair string) (name string, weight int, err error) {
	name, number, found := strings.Cut(pair, "=")
	name = strings.ToLower(trim(name))
	if !found || validation.IsDNS1123Label(name) != nil || strings.Contains(number, "=") {
		return "", 0, fmt.Errorf("%s is not a cluster's name and weight; give such pairs with commas between them", quote(pair))
	}
	weight, err = strconv.Atoi(trim(strings.TrimSuffix(number, "%")))
	if err != nil || weight < 0 || weight > MaxWeight {
		return "", 0, fmt.Errorf("the weight of %s is %s; use a whole number from 0 to %d", name, quote(trim(number)), MaxWeight)
	}
	return name, weight, nil
}

// IsWeighted reports whether a Service's stored selector has the key that keeps its pods out of its own slices.
func IsWeighted(svc *corev1.Service) bool {
	_, weighted := svc.Spec.Selector[api.SelectorWeighted]
	return weighted
}

// Unweighted returns the selector that a Service would have without weights. That is its argument, if it has none.
func Unweighted(selector map[string]string) map[string]string {
	if _, weighted := selector[api.SelectorWeighted]; weighted {
		selector = maps.Clone(selector)
		delete(selector, api.SelectorWeighted)
	}
	return selector
}
