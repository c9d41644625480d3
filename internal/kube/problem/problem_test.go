package problem

import (
	"strings"
	"testing"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestJoinKeepsTheFirstReasonAndEveryMessage(t *testing.T) {
	got := Join(Problem{}.In("north"), Newf(NameConflict, "taken").In("east"), Newf(Forbidden, "denied").In("west"))
	if want := (Problem{NameConflict, "east: taken. west: denied"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := Join(Problem{}).Condition("Followed", Followed, "fine"); got.Status != metav1.ConditionTrue || got.Message != "fine" {
		t.Errorf("no problem gives %+v", got)
	}
}

func TestLongMessageIsCutBetweenCharacters(t *testing.T) {
	got := Newf(WriteFailed, "%s", strings.Repeat("é", maxMessageBytes)).Condition("Followed", Followed, "")
	if got.Status != metav1.ConditionFalse || len(got.Message) > maxMessageBytes || !utf8.ValidString(got.Message) {
		t.Errorf("got status %s, and %d bytes that end in %q", got.Status, len(got.Message), got.Message[len(got.Message)-8:])
	}
}

func TestAReportedProblemStillNamesItsPlaces(t *testing.T) {
	joined := Join(Newf(NameConflict, "taken").In("east"), Newf(Forbidden, "denied").In("north-west"))
	conditions := []metav1.Condition{Problem{}.Condition("Ready", Connected, "fine"), joined.Condition("Followed", Followed, "")}
	got := Reported(conditions, "Followed")
	if got != joined || !Reported(conditions, "Ready").None() || !got.HasPartIn("east") || !got.HasPartIn("north-west") || got.HasPartIn("west") {
		t.Errorf("got %+v", got)
	}
}
