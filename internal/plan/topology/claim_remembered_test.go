package topology

import (
	"fmt"
	"strings"
	"testing"
)

// Any tenant of a linked cluster can write a claim, so what is remembered of them must stay small.
func TestOnlyOrdinaryStatementsAreRemembered(t *testing.T) {
	linking := func(count int, id string) string {
		return `{"name":"east","linked":[` + strings.Repeat(`"`+id+`",`, count-1) + `"` + id + `"]}`
	}
	for name, tc := range map[string]struct {
		text       string
		remembered bool
	}{
		"1,000 clusters":           {linking(1000, "0123abcd"), true},
		"2,000 clusters":           {linking(2000, "0123abcd"), false},
		"empty links":              {linking(1000, ""), false},
		"empty unselected entries": {strings.Replace(linking(1000, ""), "linked", "unselected", 1), false},
		"pod names":                {`{"name":"east","hostnames":{"db-0":{}}}`, false},
	} {
		if says := statementIn(tc.text); says.Name != "east" {
			t.Errorf("%s: the holder's name reads as %q", name, says.Name)
		}
		if _, remembered := decoded.Get(tc.text); remembered != tc.remembered {
			t.Errorf("%s: remembered is %t", name, remembered)
		}
	}
}

func TestOnlyTheLatestStatementsAreRemembered(t *testing.T) {
	for i := range 1000 {
		statementIn(fmt.Sprintf(`{"name":"prod-%d"}`, i))
	}
	if count := decoded.Len(); count != 512 {
		t.Errorf("%d statements are remembered", count)
	}
}
