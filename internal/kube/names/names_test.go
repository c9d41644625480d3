package names

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestUniqueKeepsWhatIsReadable(t *testing.T) {
	for _, tc := range []struct {
		name     string
		readable []string
		stem     string
	}{
		{"short", []string{"web", "east"}, "web-east-"},
		{"too long", []string{strings.Repeat("a", 63), "east"}, strings.Repeat("a", 52) + "-"},
		{"cut at a hyphen", []string{strings.Repeat("a", 51), "east"}, strings.Repeat("a", 51) + "-"},
		{"dots and capitals", []string{"vm.1", "IPv4"}, "vm-1-ipv4-"},
		{"empty first part", []string{"", "east"}, "east-"},
		{"nothing readable", nil, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := Unique(tc.readable, "uid")
			if hash, ok := strings.CutPrefix(got, tc.stem); !ok || len(hash) != hashLength {
				t.Errorf("Unique() = %q, want %q and a hash", got, tc.stem)
			}
		})
	}
}

// Another result would rename every generated object at the next upgrade.
func TestUniqueIsStable(t *testing.T) {
	for want, got := range map[string]string{
		"web-east-1dd116c082": Unique([]string{"web", "east"}, "uid"),
		"web-east-98de215d3c": Unique([]string{"web", "east"}),
		"a-b-7f423847ff":      Unique([]string{`a"b`}, "", `\`, "é\x7f\xff"),
	} {
		if got != want {
			t.Errorf("Unique() = %q, want %q", got, want)
		}
	}
}

func TestUniqueTellsLookalikesApart(t *testing.T) {
	long := strings.Repeat("a", 63)
	names := []string{
		Unique([]string{"a-b", "c"}),
		Unique([]string{"a", "b-c"}),
		Unique([]string{"a.b", "c"}),
		Unique([]string{"a-b"}, "c"),
		Unique([]string{"a-b", "c"}, ""),
		Unique([]string{"a-b", "c"}, "x"),
		Unique([]string{long, "east"}),
		Unique([]string{long, "west"}),
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(names))); len(distinct) != len(names) {
		t.Errorf("some names are the same: %q", names)
	}
}

func FuzzUnique(f *testing.F) {
	f.Add("web", "east", "uid")
	f.Add("", ".", "")
	f.Add(`a"b`, `\`, "\x7f")
	f.Add(strings.Repeat("é", 40), "\x00", "\xff")
	f.Fuzz(func(t *testing.T, first, second, hidden string) {
		name := Unique([]string{first, second}, hidden)
		if problems := validation.IsDNS1123Label(name); problems != nil {
			t.Errorf("%q is not a DNS label: %v", name, problems)
		}
		if sum := sha256.Sum256(fmt.Appendf(nil, "%+q%+q", []string{first, second}, []string{hidden})); !strings.HasSuffix(name, hex.EncodeToString(sum[:5])) {
			t.Errorf("%q lacks the hash that release 0.1.0 gives", name)
		}
		if name == Unique([]string{first + "-" + second}, hidden) {
			t.Errorf("%q is also the name for the joined parts", name)
		}
	})
}
