package status

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestALinksConditionsShareOneWriteAndSpareTheOthers(t *testing.T) {
	holds := func(name string) metav1.Condition { return metav1.Condition{Type: name, Status: metav1.ConditionTrue} }
	var links Links
	changes := 0
	links.OnChange(func(string) { changes++ })
	for range 2 {
		links.Set("east", "first", holds("Mirrored"))
		links.Set("east", "first", holds("Imported"))
		links.Withdraw("east", "first", "Merged")
	}
	if changes != 3 || !links.Has("east", "first", "Mirrored") || links.Has("east", "first", "Merged") {
		t.Errorf("there were %d changes, or the wrong conditions are held", changes)
	}

	stored := []metav1.Condition{holds("Ready"), holds("Merged"), holds("Recovered")}
	if set := links.ApplyTo(&stored, "east", "second"); set != nil || len(stored) != 3 {
		t.Errorf("a later link of the same name got %v", stored)
	}
	set := links.ApplyTo(&stored, "east", "first")
	var types []string
	for _, condition := range stored {
		types = append(types, condition.Type)
	}
	if want := []string{"Ready", "Recovered", "Imported", "Mirrored"}; len(set) != 2 || !slices.Equal(types, want) {
		t.Errorf("%d conditions were set, and the link has %v, want %v", len(set), types, want)
	}
	if again := links.ApplyTo(&stored, "east", "first"); again != nil {
		t.Errorf("%v were set again", again)
	}
}
