// Package problem describes why something does not work, as the reason and message of a condition. It is in the
// facts layer (internal/kube): planners return Problems, and the controllers and the plugin report them.
//
// A Problem is a result, not an error. Retrying does not change it, and a watch queues the object again when the
// cause changes.
package problem

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxMessageBytes keeps a condition readable, whatever a remote server said.
const maxMessageBytes = 4096

// Problem is a condition's reason, and a message that gives the cause and the remedy. The zero value means that all
// is well.
type Problem struct {
	Reason  Reason
	Message string
}

// Newf formats a Problem.
func Newf(reason Reason, format string, args ...any) Problem {
	return Problem{reason, fmt.Sprintf(format, args...)}
}

// None reports whether all is well.
func (p Problem) None() bool { return p.Reason == "" }

// In prefixes the message with the cluster or object that has the problem.
func (p Problem) In(place string) Problem {
	if !p.None() {
		p.Message = place + ": " + p.Message
	}
	return p
}

// IsIn reports whether the message has the prefix that In adds for a place.
func (p Problem) IsIn(place string) bool { return strings.HasPrefix(p.Message, place+": ") }

// Place returns the place of a problem that has been through In.
func (p Problem) Place() string {
	place, _, _ := strings.Cut(p.Message, ": ")
	return place
}

// HasPartIn is IsIn for a problem that may have been joined: it reports whether any of its parts is in a place.
func (p Problem) HasPartIn(place string) bool {
	return p.IsIn(place) || strings.Contains(p.Message, separator+place+": ")
}

// separator goes between the messages of joined problems.
const separator = ". "

// Join combines problems into one, which has the first reason and each distinct message.
func Join(problems ...Problem) Problem {
	var joined Problem
	var messages []string
	seen := map[string]bool{}
	for _, problem := range problems {
		if problem.None() || seen[problem.Message] {
			continue
		}
		if joined.None() {
			joined.Reason = problem.Reason
		}
		seen[problem.Message] = true
		messages = append(messages, problem.Message)
	}
	joined.Message = strings.Join(messages, separator)
	return joined
}

// OfWrite returns the problem if it describes a failed write, and otherwise none. Callers must remember such a
// problem, because unlike the others it cannot be worked out again from a cache.
func (p Problem) OfWrite() Problem {
	if p.Reason == Forbidden || p.Reason == WriteFailed || p.Reason == Contested {
		return p
	}
	return Problem{}
}

// Summary is like Join, but keeps only the first ten problems so that the message stays short.
func Summary(problems []Problem) Problem {
	const shown = 10
	problems = slices.DeleteFunc(slices.Clone(problems), Problem.None)
	summary := Join(problems[:min(len(problems), shown)]...)
	if len(problems) > shown {
		summary.Message += separator + "There are more"
	}
	return summary
}

// Condition returns a condition that is false because of the problem, or, if there is none, true with the given
// reason and message.
func (p Problem) Condition(conditionType string, reason Reason, message string) metav1.Condition {
	status := metav1.ConditionTrue
	if !p.None() {
		status, reason, message = metav1.ConditionFalse, p.Reason, p.Message
	}
	return metav1.Condition{Type: conditionType, Status: status, Reason: string(reason), Message: Shorten(message, maxMessageBytes)}
}

// Reported is the reverse of Condition. It returns the problem in the condition of a type, or none unless that is false.
func Reported(conditions []metav1.Condition, conditionType string) Problem {
	if c := meta.FindStatusCondition(conditions, conditionType); c != nil && c.Status == metav1.ConditionFalse {
		return Problem{Reason(c.Reason), c.Message}
	}
	return Problem{}
}

// FirstOf returns the validation error that sorts first. Maps are validated in random order, and a message that
// changed from one reconcile to the next would cause a status write each time.
func FirstOf(faults field.ErrorList) string {
	return slices.MinFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) }).Error()
}

// MaxNamed is how many clusters a condition names, so that its message stays short in a large fleet.
const MaxNamed = 5

// Abridge joins the first few items with commas, and counts the rest.
func Abridge(items []string, shown int) string {
	if more := len(items) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), more)
	}
	return strings.Join(items, ", ")
}

// Shorten cuts text to at most limit bytes, between characters.
func Shorten(text string, limit int) string {
	const ellipsis = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}
