package reroute

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"pilotfish.dev/pilotfish/internal/kube/admiralty"
)

// These limit the cost of a tenant's no-prefix regexp: its length, its number of terms with each {n} repeat
// expanded, and those terms multiplied by the bytes of the selector that it is run on.
const (
	maxRegexpBytes = 4096
	maxRegexpTerms = 16384
	maxRegexpSteps = 1 << 23
)

// renamer returns a function that gives a selector pair its rerouted key, under the no-prefix regexp in
// annotations. pairs are those that it will be called with, for the cost limit. If the regexp is unusable, it
// returns the error and a function that renames every key.
func renamer(annotations, pairs map[string]string) (func(key, value string) string, error) {
	renameAll := func(key, _ string) string { return admiralty.DelegateKey(key) }
	pattern := annotations[admiralty.AnnotationNoPrefix]
	if pattern == "" {
		return renameAll, nil
	}
	if len(pattern) > maxRegexpBytes {
		return renameAll, fmt.Errorf("annotation %s has %d bytes, and the limit is %d; shorten it",
			admiralty.AnnotationNoPrefix, len(pattern), maxRegexpBytes)
	}
	if parsed, err := syntax.Parse(pattern, syntax.Perl); err == nil {
		if err := checkCost(terms(parsed), pairs); err != nil {
			return renameAll, err
		}
	}
	exempt, err := regexp.Compile(pattern)
	if err != nil {
		return renameAll, fmt.Errorf("annotation %s must be a Go regular expression over key=value, such as \"^tier=\": %w",
			admiralty.AnnotationNoPrefix, err)
	}
	return func(key, value string) string {
		if exempt.MatchString(key + "=" + value) {
			return key
		}
		return admiralty.DelegateKey(key)
	}, nil
}

// terms returns the size of a regexp with each {n} repeat expanded.
func terms(expression *syntax.Regexp) int {
	n := 1
	if expression.Op == syntax.OpLiteral {
		n = len(expression.Rune)
	}
	for _, sub := range expression.Sub {
		n += terms(sub) * max(1, expression.Min, expression.Max)
	}
	return n
}

func checkCost(terms int, pairs map[string]string) error {
	if terms > maxRegexpTerms {
		return fmt.Errorf("annotation %s has more than %d terms once its repeats are written out; use * or + in place of {n}",
			admiralty.AnnotationNoPrefix, maxRegexpTerms)
	}
	bytes := 0
	for key, value := range pairs {
		bytes += len(key) + len("=") + len(value)
	}
	if bytes > maxRegexpSteps/max(terms, 1) {
		return fmt.Errorf("annotation %s has %d terms and the selector %d bytes, and their product may be %d at most; shorten either",
			admiralty.AnnotationNoPrefix, terms, bytes, maxRegexpSteps)
	}
	return nil
}
