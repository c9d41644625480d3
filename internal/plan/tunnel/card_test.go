package tunnel_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pilotfish.dev/pilotfish/internal/kube/problem"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

func TestACardReadsAsItWasStored(t *testing.T) {
	card := tunnel.Card{
		Bundle: bundleOf(newCA("ca", nil)), CertificateName: tunnel.CertificateName("east"), Addresses: []string{"gw.example.com:443", "[2001:db8::1]:8443"},
		Links: map[string]tunnel.Stance{"all": {Wants: true, Trusts: []string{"a"}}, "none": {Uses: true, Namespaces: []string{}}},
	}
	var stored corev1.ConfigMap
	card.StoreIn(&stored)
	read := must(tunnel.CardIn(&stored))
	equal(t, "the card", read, card)
	equal(t, "who covers a namespace", []bool{read.Links["all"].Covers("shop"), read.Links["none"].Covers("shop")}, []bool{true, false})

	card.Addresses = slices.Repeat(card.Addresses, 50)
	card.StoreIn(&stored)
	equal(t, "the addresses of a cluster with many nodes", len(must(tunnel.CardIn(&stored)).Addresses), 16)
}

func TestBadCards(t *testing.T) {
	ca := newCA("ca", nil)
	bundle := bundleOf(ca)
	for name, c := range map[string]struct{ key, value, refusal string }{
		"a huge bundle":          {"ca.crt", strings.Repeat(bundle, 50), "more than"},
		"no certificate":         {"ca.crt", "text", "no certificate"},
		"another kind of block":  {"ca.crt", strings.ReplaceAll(bundle, "CERTIFICATE", "OTHER"), "no certificate"},
		"bytes that are no text": {"ca.crt", bundle + "\xff", "not text"},
		"a wildcard":             {"name", "*.example.com", "not a DNS name"},
		"too many addresses":     {"addresses", strings.Repeat("a:1 ", 17), "more than 16"},
		"a port without end":     {"addresses", "a:" + strings.Repeat("0", 1<<18) + "1", "a host and a port"},
		"a URL":                  {"addresses", "https://a:1", "a host and a port"},
		"broken links":           {"links.json", "{", "cannot be read"},
		"a long fingerprint":     {"links.json", `{"home":{"trusts":["` + strings.Repeat("a", 64) + `"]}}`, "too large"},
		"too many namespaces":    {"links.json", `{"home":{"namespaces":[` + strings.Repeat(`"a",`, tunnel.MaxNamespaces) + `"a"]}}`, "too large"},
		"a later release's key":  {"links.json", `{"home":{"novel":1}}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			data := map[string]string{"ca.crt": bundle, "name": "east.example.com"}
			data[c.key] = c.value
			_, err := tunnel.CardIn(&corev1.ConfigMap{Data: data})
			refuses(t, err, c.refusal)
		})
	}
}

func TestCheckAddress(t *testing.T) {
	for address, valid := range map[string]bool{
		"192.0.2.1:8443": true, "[2001:db8::1]:1": true, "Gateway.Example.com.:65535": true,
		"": false, "example.com": false, ":8443": false, "a:0": false, "a:65536": false, "a:https": false, "a b:1": false, "2001:db8::1:1": false,
		// These two have no limit to their length, so one peer could fill the table.
		"[2001:db8::1%zone]:1": false, "a:00000001": false,
	} {
		equal(t, address, tunnel.CheckAddress(address) == nil, valid)
	}
}

// FuzzCardIn checks that whatever a peer publishes takes little room in our table, and is written there only once.
func FuzzCardIn(f *testing.F) {
	bundle := bundleOf(newCA("ca", nil))
	f.Add("", "east", "a:1 [::1]:2", `{"home":{"wants":true,"trusts":["a"],"namespaces":[]}}`)
	f.Add("", "east", "", `{"home":{"trusts":[]}}`)
	f.Add("\xff", "east", "", "null")
	f.Add("", "east", "a:001", "")
	f.Fuzz(func(t *testing.T, afterBundle, name, addresses, links string) {
		data := map[string]string{"ca.crt": bundle + afterBundle, "name": name, "addresses": addresses, "links.json": links}
		card, err := tunnel.CardIn(&corev1.ConfigMap{Data: data})
		if err != nil {
			return
		}
		withCard := func(table tunnel.Table) *tunnel.Table {
			peer, _ := table.NextPeer("east", &card, "home", epoch)
			table.Peers = []tunnel.Peer{peer}
			return &table
		}
		var stored corev1.ConfigMap
		withCard(tunnel.Table{}).StoreIn(&stored)
		table := must(tunnel.TableIn(&stored))
		table.Generation = table.NextGeneration(epoch)
		equal(t, "the table is at rest", table.Same(withCard(table)), true)
		if size := len(must(json.Marshal(table))); size > 1<<18 {
			t.Errorf("one card takes %d bytes", size)
		}
	})
}

func TestReadingOf(t *testing.T) {
	var valid corev1.ConfigMap
	tunnel.Card{Bundle: bundleOf(newCA("ca", nil)), CertificateName: "east"}.StoreIn(&valid)
	for name, c := range map[string]struct {
		stored         *corev1.ConfigMap
		err            error
		reason         problem.Reason
		card, answered bool
	}{
		"a card":          {stored: &valid, card: true, answered: true},
		"an empty one":    {stored: &corev1.ConfigMap{}, reason: problem.NoGateway, answered: true},
		"a bad one":       {stored: &corev1.ConfigMap{Data: map[string]string{"ca.crt": "text"}}, reason: problem.NoGateway, answered: true},
		"a released link": {err: apierrors.NewForbidden(corev1.Resource("configmaps"), tunnel.Name, nil), reason: problem.Forbidden, answered: true},
		"no gateway":      {err: apierrors.NewNotFound(corev1.Resource("configmaps"), tunnel.Name), reason: problem.NoGateway, answered: true},
		"an outage":       {err: os.ErrDeadlineExceeded},
	} {
		got, answered := tunnel.ReadingOf(c.stored, c.err, "pilotfish-system", "home")
		equal(t, name, fmt.Sprint(got.Problem.Reason, got.Card != nil, answered), fmt.Sprint(c.reason, c.card, c.answered))
	}
}

func TestAReadingLeavesOutOtherClustersLinks(t *testing.T) {
	bundle := bundleOf(newCA("ca", nil))
	read := func(ours, others tunnel.Stance) tunnel.Reading {
		var stored corev1.ConfigMap
		tunnel.Card{Bundle: bundle, CertificateName: "east", Links: map[string]tunnel.Stance{"home": ours, "west": others}}.StoreIn(&stored)
		reading, _ := tunnel.ReadingOf(&stored, nil, "pilotfish-system", "home")
		return reading
	}
	wants := tunnel.Stance{Wants: true}
	equal(t, "our stance", read(wants, tunnel.Stance{}).Card.Links["home"], wants)
	equal(t, "after another link has changed", read(wants, wants), read(wants, tunnel.Stance{}))
}

func TestAddressesOf(t *testing.T) {
	svc := &corev1.Service{Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Selector: tunnel.PodLabels(), Ports: []corev1.ServicePort{{Port: 8443}},
		IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
	}}
	own := []*discoveryv1.EndpointSlice{{AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.0.0.1"}}}}}
	published := []string{"192.0.2.9:8443"}
	equal(t, "with no pod", tunnel.AddressesOf(svc, nil, nil, published), published)
	equal(t, "while the load balancer shows none", tunnel.AddressesOf(svc, own, nil, published), published)
	svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "lb.example.com"}, {IP: "192.0.2.1"}}
	equal(t, "with one", tunnel.AddressesOf(svc, own, nil, published), []string{"192.0.2.1:8443", "lb.example.com:8443"})
}
