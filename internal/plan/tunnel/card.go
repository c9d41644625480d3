package tunnel

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// BundleKey is the key of the CAs, in the card and in the gateway's Secret.
const BundleKey = "ca.crt"

// These are the card's other keys.
const (
	nameKey      = "name"
	addressesKey = "addresses"
	linksKey     = "links.json"
)

// These limit what a peer can put in our table. MaxNamespaces is also the most that a Stance lists.
const (
	maxBundleBytes = 16 << 10
	maxAddresses   = 16
	maxTrusted     = 32
	MaxNamespaces  = 256
)

// Card is what a cluster publishes about its gateway.
type Card struct {
	// Bundle holds the CAs that vouch for CertificateName, as PEM.
	Bundle, CertificateName string
	// Addresses are each a host:port.
	Addresses []string
	// Links has a stance, by cluster ID, for each link that the gateway serves.
	Links map[string]Stance
}

// Stance is what a cluster says of its link to one peer.
type Stance struct {
	// Wants is true if the link's spec asks for Tunnel, and Uses once its traffic takes the tunnel.
	Wants bool `json:"wants,omitempty"`
	Uses  bool `json:"uses,omitempty"`
	// Reaches is true if the gateway's probes get through to the peer's, and it has opened its ports for the peer's
	// Services. It is kept only until Uses is true.
	Reaches bool `json:"reaches,omitempty"`
	// Trusts has the Fingerprint of each of the peer's CAs that every ready replica has loaded.
	Trusts []string `json:"trusts,omitempty"`
	// Namespaces are those that the link covers. It is nil if that is all of them, or too many to list.
	Namespaces []string `json:"namespaces,omitzero"`
}

// Covers reports whether the link may cover a namespace.
func (s Stance) Covers(namespace string) bool {
	return s.Namespaces == nil || slices.Contains(s.Namespaces, namespace)
}

// CardIn reads a card, which may be a linked cluster's and so is not trusted. It is empty if none was published yet.
func CardIn(stored *corev1.ConfigMap) (Card, error) {
	card := Card{
		Bundle: stored.Data[BundleKey], CertificateName: stored.Data[nameKey], Addresses: strings.Fields(stored.Data[addressesKey]),
	}
	switch {
	case len(card.Bundle) > maxBundleBytes:
		return Card{}, fmt.Errorf("%s has more than %d bytes", BundleKey, maxBundleBytes)
	case !utf8.ValidString(card.Bundle): // The table would store something else, and so be written again without end.
		return Card{}, fmt.Errorf("%s is not text", BundleKey)
	case card.Bundle != "" && len(Authorities(card.Bundle)) == 0:
		return Card{}, fmt.Errorf("%s holds no certificate", BundleKey)
	case card.Bundle != "" && validation.IsDNS1123Subdomain(card.CertificateName) != nil:
		return Card{}, fmt.Errorf("%s is not a DNS name", nameKey)
	case len(card.Addresses) > maxAddresses:
		return Card{}, fmt.Errorf("it has more than %d %s", maxAddresses, addressesKey)
	}
	for _, address := range card.Addresses {
		if err := CheckAddress(address); err != nil {
			return Card{}, fmt.Errorf("one of its %s is not valid: %w", addressesKey, err)
		}
	}
	if links := stored.Data[linksKey]; links != "" && json.Unmarshal([]byte(links), &card.Links) != nil {
		return Card{}, fmt.Errorf("%s cannot be read", linksKey)
	}
	isLong := func(name string) bool { return len(name) > validation.DNS1123LabelMaxLength }
	for _, stance := range card.Links {
		if len(stance.Trusts) > maxTrusted || len(stance.Namespaces) > MaxNamespaces ||
			slices.ContainsFunc(stance.Trusts, isLong) || slices.ContainsFunc(stance.Namespaces, isLong) {
			return Card{}, fmt.Errorf("%s has an entry that is too large", linksKey)
		}
	}
	return card, nil
}

// StoreIn puts the card in a ConfigMap.
func (c Card) StoreIn(configMap *corev1.ConfigMap) {
	links, _ := json.Marshal(c.Links) // Plain data always encodes.
	configMap.Data = map[string]string{
		BundleKey: c.Bundle, nameKey: c.CertificateName, linksKey: string(links),
		addressesKey: strings.Join(c.Addresses[:min(len(c.Addresses), maxAddresses)], " "),
	}
}

// CheckAddress says what is wrong with a gateway's host:port.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.Atoi(port); err == nil && validation.IsValidPortNum(number) == nil && strconv.Itoa(number) == port {
		ip, err := netip.ParseAddr(host)
		if err == nil && ip.Zone() == "" || validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, "."))) == nil {
			return nil
		}
	}
	return errors.New("it must be a host and a port, such as gateway.example.com:8443 or [2001:db8::1]:8443")
}
