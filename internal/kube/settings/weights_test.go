package settings_test

import (
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/internal/kube/settings"
)

func TestWeightsThatReadLikeAPartDrawAWarning(t *testing.T) {
	for value, want := range map[string]string{
		"east=10%": "gives east 100%", "home=90": "gives home 100%", "home=20%, east=20%": "gives east 50%",
		"east=100": "", "east=1": "", "home=9, east=1": "", "home=90%, east=10%": "", "home=0, east=10": "", "None": "", "east=%": "",
	} {
		meta := metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{api.AnnotationWeights: value}}
		for _, warnings := range [][]string{
			settings.ServiceWarnings(&corev1.Service{ObjectMeta: meta}), settings.NamespaceWarnings(&corev1.Namespace{ObjectMeta: meta}, "own"),
		} {
			if got := strings.Join(warnings, "\n"); (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Errorf("%q draws the warnings %q, want %q", value, got, want)
			}
		}
	}
}

func TestWeightsAsPeopleTypeThem(t *testing.T) {
	for _, value := range []string{
		"home=90, east=10", "HOME=90,East=10,", " home = 90 % , east = 10% ", "\ufeffhome=090,,\r\neast=+10\n", "east=10,\u00a0home=90",
	} {
		if weights, err := settings.ParseWeights(value); err != nil || weights.String() != "east=10, home=90" {
			t.Errorf("%q: got %v, %v", value, weights, err)
		}
	}
	if weights, err := settings.ParseWeights(" none "); weights != nil || err != nil {
		t.Errorf("none: got %v, %v", weights, err)
	}
}

func TestOtherWeightsAreRefusedWithAnExample(t *testing.T) {
	for value, cause := range map[string]string{
		"": "no cluster has a weight", "home=0, east=0": "no cluster has a weight", "home=1, Home=2": "named twice",
		"90/10": "not a cluster's name and weight", "home:90": "not a cluster's name and weight", "home=90 east=10": "commas between them",
		"home=0.9": "whole number", "home=-1": "whole number", "home=1001": "from 0 to 1000", "home=": "whole number",
	} {
		if _, err := settings.ParseWeights(value); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "home=90, east=10") {
			t.Errorf("%q: got %v, want %q and an example", value, err, cause)
		}
	}
}

func FuzzParseWeights(f *testing.F) {
	f.Add(" Home = 90% , east=10,")
	f.Add("a=1=2,\xff=%")
	f.Fuzz(func(t *testing.T, value string) {
		weights, err := settings.ParseWeights(value)
		if err != nil || weights == nil {
			return
		}
		// Written without its spaces, it is no longer than what was read.
		if again, err := settings.ParseWeights(strings.ReplaceAll(weights.String(), " ", "")); err != nil || !maps.Equal(weights, again) {
			t.Errorf("%q gives %v, which reads back as %v, %v", value, weights, again, err)
		}
	})
}
