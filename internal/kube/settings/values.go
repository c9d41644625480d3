package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxListBytes bounds a list of cluster names: room for 128 of the longest.
const maxListBytes = 8192

// maxSelectorBytes bounds a cluster selector, which is parsed for each reconcile of a Service.
const maxSelectorBytes = 1024

// maxMinReady is more endpoints than any Service has.
const maxMinReady = 1_000_000

func oneOf[T ~string](into *T, value string, allowed ...T) error {
	for _, candidate := range allowed {
		if strings.EqualFold(trim(value), string(candidate)) {
			*into = candidate
			return nil
		}
	}
	names := make([]string, len(allowed))
	for i, candidate := range allowed {
		names[i] = string(candidate)
	}
	return fmt.Errorf("%s is not allowed; use one of %s", quote(value), strings.Join(names, ", "))
}

func form(into *Form, value string) error { return oneOf(into, value, Rerouted, Original) }

func boolean(into *bool, value string) error {
	var word string
	if err := oneOf(&word, value, "true", "false"); err != nil {
		return err
	}
	*into = word == "true"
	return nil
}

func count(into *int, value string) error {
	n, err := strconv.Atoi(trim(value))
	if err != nil || n < 1 || n > maxMinReady {
		return fmt.Errorf("%s is not allowed; use a whole number from 1 to %d", quote(value), maxMinReady)
	}
	*into = n
	return nil
}

func clusterNames(into *[]string, value string) error {
	if len(value) > maxListBytes {
		return fmt.Errorf("the list has %d bytes, and the limit is %d; name fewer clusters", len(value), maxListBytes)
	}
	var names []string
	for item := range strings.SplitSeq(value, ",") {
		name := strings.ToLower(trim(item))
		if name == "" || slices.Contains(names, name) {
			continue
		}
		if validation.IsDNS1123Label(name) != nil {
			return fmt.Errorf("%s is not a cluster name; give RemoteCluster names with commas between them, as in \"east, west\"",
				quote(trim(item)))
		}
		names = append(names, name)
	}
	if names == nil {
		return errors.New("the list is empty; name at least one RemoteCluster, or remove the annotation")
	}
	*into = names
	return nil
}

// selector accepts an empty value, which matches every link, so that a Service can lift its namespace's selector.
func selector(into *labels.Selector, value string) error {
	if len(value) > maxSelectorBytes {
		return fmt.Errorf("the selector has %d bytes, and the limit is %d; give the RemoteClusters a label in common", len(value), maxSelectorBytes)
	}
	// The parser knows only ASCII spaces, and text that was pasted from a page can have others.
	spaced := strings.Join(strings.Fields(trim(value)), " ")
	parsed, err := labels.Parse(strings.TrimSuffix(spaced, ","))
	if err != nil {
		return fmt.Errorf("%s is not a label selector; select RemoteClusters by their labels, as in %q", quote(value), "region=eu,env!=test")
	}
	*into = parsed
	return nil
}

// trim removes surrounding space, and the byte-order mark of a value that was read from a file.
func trim(value string) string {
	return strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
}

// quote shows a user's text in a message, cut to a readable length.
func quote(value string) string {
	return fmt.Sprintf("%.80q", value)
}
