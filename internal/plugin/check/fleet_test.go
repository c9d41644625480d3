package check

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	mcsv1beta1 "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"

	"k8s.io/client-go/util/cert"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/internal/plugin/cli"
	"pilotfish.dev/pilotfish/internal/plugin/survey"
	"pilotfish.dev/pilotfish/internal/plugin/survey/surveytest"
)

const fleetSize = 20

func TestOnePodRangeInAFleetFailsOnceForEachCluster(t *testing.T) {
	s := surveytest.Fleet(fleetSize, true)
	s.Client = &surveytest.Installed{}
	facts := map[*survey.Cluster]*linkFacts{}
	for _, link := range s.Links {
		facts[link] = &linkFacts{podRanges: []netip.Prefix{netip.MustParsePrefix("10.244.1.0/24"), netip.MustParsePrefix("10.244.0.0/24")}}
	}
	facts[s.Links[5]].podRanges = []netip.Prefix{netip.MustParsePrefix("10.245.0.0/16"), netip.MustParsePrefix("fd00::/64")}
	if got := (Report{checker{Survey: s}.podRanges(t.Context(), facts)}).count(Failed); got != len(s.Links)-2 {
		t.Errorf("%d checks failed", got)
	}
}

func TestOnlyALinkWithAContextIsReadAgainAfterStatus(t *testing.T) {
	byStatus := surveytest.Fleet(3, true)
	byStatus.Client = &surveytest.Installed{}
	withFlags := byStatus.Fork()
	withFlags.Links[0].Admin = &surveytest.Installed{}
	byStatus.Links[0].ID, byStatus.Links[0].Unread = "", errors.New("it is out of reach from this machine")
	got, err := sharing{Survey: withFlags}.read(t.Context(), verdict{read: byStatus})
	if err != nil {
		t.Fatal(err)
	}
	for _, cluster := range got.Clusters() {
		if cluster.Unread != nil {
			t.Fatalf("%s is unread: %v", cluster.Name, cluster.Unread)
		}
		// The clients list nothing, so a cluster that is read again loses its Service.
		if again := cluster.Service(surveytest.Web) == nil; again != (cluster == got.Links[0]) {
			t.Errorf("%s: read again is %t", cluster.Name, again)
		}
	}
}

// withoutExports fails to list ServiceExports.
type withoutExports struct{ client.Client }

func (c withoutExports) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, ofExports := list.(*mcsv1beta1.ServiceExportList); ofExports {
		return errors.New("the server is broken")
	}
	return c.Client.List(ctx, list, options...)
}

func TestALinkWhoseExportsFailStillHasItsSharingChecked(t *testing.T) {
	byStatus := surveytest.Fleet(2, true)
	byStatus.Client = &surveytest.Installed{}
	withFlags, link := byStatus.Fork(), byStatus.Links[0]
	link.ID, link.Admin = "", withoutExports{&surveytest.Installed{}}
	if byStatus.ReadLinks(t.Context(), survey.Scope{Flaws: true}); link.Unread == nil {
		t.Fatal("status has read the link")
	}
	if _, err := (sharing{Survey: withFlags}).read(t.Context(), verdict{read: byStatus}); err != nil || link.Unread != nil {
		t.Errorf("the link is unread: %v, %v", err, link.Unread)
	}
}

func TestOneIdentityInAFleetFailsOnce(t *testing.T) {
	bundle, _, err := cert.GenerateSelfSignedCertKey("gateway.example", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	var cards []clusterCard
	for i := range fleetSize {
		cards = append(cards, clusterCard{fmt.Sprint("c", i), tunnel.Card{CertificateName: "a", Bundle: string(bundle)}})
	}
	if got := checkIdentities(cards); len(got) != 1 || !strings.HasPrefix(got[0].Message, "c0, c1, c2, c3, c4, c5 and 14 more share a CA") {
		t.Errorf("there are %d findings, and the first is %+v", len(got), got[0])
	}
}

func TestManyLikeFindingsShareALine(t *testing.T) {
	var report Report
	for i := range fleetSize {
		name := fmt.Sprint("c", i)
		report.Findings = append(report.Findings, Link.pass("it is connected").about(name))
		if i < 2 {
			report.Findings = append(report.Findings, Permissions.fail("it lacks a verb", "grant it").about(name))
		}
	}
	const want = `ok    link c0, c1, c2, c3, c4, c5 and 14 more: it is connected
FAIL  permissions c0: it lacks a verb
      cure: grant it
FAIL  permissions c1: it lacks a verb
      cure: grant it

20 passed, 2 failed, 0 warned, 0 skipped
`
	if got := report.text(cli.Palette{}); got != want {
		t.Errorf("the text is\n%s", got)
	}
}
