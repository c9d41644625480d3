package proxy

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"pilotfish.dev/pilotfish/internal/plan/tunnel"
)

// patience bounds every wait. Only a test that fails waits this long.
const patience = time.Minute

// must is for steps that fail only if the machine does.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out waiting until %s", what)
		}
	}
}

// authority is a cluster's CA.
type authority struct{ tls.Certificate }

func sign(template *x509.Certificate, by *authority) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader))
	parent, signer := template, crypto.PrivateKey(key)
	if by != nil {
		parent, signer = by.Leaf, by.PrivateKey
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	der := must(x509.CreateCertificate(cryptorand.Reader, template, parent, key.Public(), signer))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func newAuthority() *authority {
	return &authority{sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "gateway"}, NotAfter: time.Now().Add(1000 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)}
}

func (a *authority) bundle() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Leaf.Raw}))
}

const certificateLife = 24 * time.Hour

func (a *authority) issue(cluster string, life time.Duration) *tls.Certificate {
	return new(sign(&x509.Certificate{
		DNSNames: []string{nameOf(cluster)}, NotAfter: time.Now().Add(life),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, a))
}

func nameOf(cluster string) string { return cluster + ".gateway.test" }

// replica is a proxy on loopback, and what package gateway would give it.
type replica struct {
	*Proxy
	t           testing.TB
	id, address string
	ca          *authority
	certificate *tls.Certificate
	table       tunnel.Table
	registry    *prometheus.Registry
	// ahead is how far the proxy's clock is ahead.
	ahead atomic.Int64
	// backends has Destinations by tunnel.Target. A Lookup for the Service "hung" waits until unhang is called.
	backends sync.Map
	hung     chan struct{}
	unhang   func()
	stopped  sync.Once
}

func (r *replica) Lookup(target tunnel.Target, _ types.UID) (Destinations, bool) {
	if target.Service == "hung" {
		<-r.hung
	}
	stored, _ := r.backends.Load(target)
	destinations, found := stored.(Destinations)
	return destinations, found
}

func (*replica) IsGateway(address netip.Addr) bool {
	return address == netip.MustParseAddr("127.0.0.1")
}

func listen(tb testing.TB) *net.TCPListener {
	tb.Helper()
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	tb.Cleanup(func() { listener.Close() })
	return listener
}

func newReplica(tb testing.TB, id string, limits Limits) *replica {
	tb.Helper()
	listener := listen(tb)
	r := &replica{t: tb, id: id, address: listener.Addr().String(), ca: newAuthority(), registry: prometheus.NewRegistry(), hung: make(chan struct{})}
	r.certificate, r.table.ClusterID, r.unhang = r.ca.issue(id, certificateLife), id, sync.OnceFunc(func() { close(r.hung) })
	r.Proxy = Start(listener, Options{
		Host: netip.MustParseAddr("127.0.0.1"), Limits: limits, Backends: r, Metrics: NewMetrics(r.registry),
		Log: logr.Discard(), AccessLog: true, Changed: func() {},
		now: func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) },
	})
	tb.Cleanup(func() { r.kill() })
	return r
}

func (r *replica) stop(ctx context.Context) (cut int) {
	r.stopped.Do(func() { cut = r.Shutdown(ctx) })
	return cut
}

// kill stops the proxy without a drain.
func (r *replica) kill() (cut int) {
	r.unhang()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return r.stop(ctx)
}

// apply configures the proxy with a copy of the table, so that the test may go on editing it.
func (r *replica) apply() (unbound []int32) {
	var table tunnel.Table
	if err := json.Unmarshal(must(json.Marshal(r.table)), &table); err != nil {
		panic(err)
	}
	return r.Configure(&table, r.certificate)
}

func (r *replica) trust(other *replica) {
	r.table.Peers = append(r.table.Peers, tunnel.Peer{
		ID: other.id, Name: other.id, Bundle: other.ca.bundle(), CertificateName: nameOf(other.id), Override: other.address,
	})
	r.apply()
}

func (r *replica) unlink(id string) {
	r.table.Peers = slices.DeleteFunc(r.table.Peers, func(p tunnel.Peer) bool { return p.ID == id })
	r.apply()
}

// linked returns a new cluster whose clients use another's Services.
func linked(tb testing.TB, id string, serving *replica) *replica {
	tb.Helper()
	r := newReplica(tb, id, DefaultLimits)
	serving.trust(r)
	r.trust(serving)
	return r
}

// pair returns two linked clusters. The clients are in east, and the backends in home.
func pair(t *testing.T) (east, home *replica) {
	t.Helper()
	home = newReplica(t, "home", DefaultLimits)
	return linked(t, "east", home), home
}

func tcp(service string) tunnel.Target {
	return tunnel.Target{Namespace: "shop", Service: service, Port: 80, Protocol: corev1.ProtocolTCP}
}

func udp(service string) tunnel.Target {
	return tunnel.Target{Namespace: "shop", Service: service, Port: 53, Protocol: corev1.ProtocolUDP}
}

// share grants a Service to all present peers.
func (r *replica) share(target tunnel.Target, backends ...netip.AddrPort) {
	r.backends.Store(target, Destinations{Addresses: backends, Port: CommonPort(backends)})
	grant := tunnel.Grant{Namespace: target.Namespace, Service: target.Service, UID: types.UID(target.Service)}
	for _, p := range r.table.Peers {
		grant.Peers = append(grant.Peers, p.ID)
	}
	r.table.Grants = append(r.table.Grants, grant)
	r.apply()
}

func (r *replica) unshare(service string) {
	r.table.Grants = slices.DeleteFunc(r.table.Grants, func(g tunnel.Grant) bool { return g.Service == service })
	r.apply()
}

// open returns the address of a new port that leads to a target in home. The port is below the ephemeral range.
func (r *replica) open(target tunnel.Target) string {
	return r.openRoute(tunnel.Route{Peer: "home", Target: target})
}

func (r *replica) openRoute(route tunnel.Route) string {
	r.table.Listeners = append(r.table.Listeners, tunnel.Listener{Route: route})
	added := &r.table.Listeners[len(r.table.Listeners)-1]
	for range 100 {
		added.Local = nextPort()
		if !slices.Contains(r.apply(), added.Local) {
			return fmt.Sprint("127.0.0.1:", added.Local)
		}
	}
	r.t.Fatal("found no free port")
	return ""
}

var portsUsed atomic.Int32

// nextPort gives no port twice, so that no test reaches another's port after its own has closed.
func nextPort() int32 { return 12000 + (int32(os.Getpid()%100)*170+portsUsed.Add(1))%17000 }

// through shares a Service of home, and returns its address in east.
func through(east, home *replica, target tunnel.Target, backends ...netip.AddrPort) string {
	home.share(target, backends...)
	return east.open(target)
}

// metric sums the series that have all of some label values.
func (r *replica) metric(name string, values ...string) (sum float64) {
	for _, family := range must(r.registry.Gather()) {
		for _, series := range family.GetMetric() {
			has := sets.New[string]()
			for _, label := range series.GetLabel() {
				has.Insert(label.GetValue())
			}
			if family.GetName() == "pilotfish_gateway_"+name && has.HasAll(values...) {
				sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
			}
		}
	}
	return sum
}

func (r *replica) awaitRefusal(values ...string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint("a refusal is counted for ", values), func() bool { return r.metric("refused_connections_total", values...) > 0 })
}

func (r *replica) awaitSpares() {
	r.t.Helper()
	eventually(r.t, "the spares are ready", func() bool { return r.config.Load().peers["home"].spares.lacking() <= 0 })
}

func (q *quota) inUse() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.total
}

func (r *replica) awaitIdle() {
	r.t.Helper()
	eventually(r.t, r.id+" holds nothing", func() bool {
		return r.openSessions()+r.connections.inUse()+r.flows.inUse()+r.largeBuffers.inUse() == 0 && r.metric("open_connections") == 0
	})
}

// serve runs a backend, which closes each connection once it is handled.
func serve(tb testing.TB, handle func(*net.TCPConn)) netip.AddrPort {
	tb.Helper()
	return serveOn(listen(tb), handle)
}

func serveOn(listener *net.TCPListener, handle func(*net.TCPConn)) netip.AddrPort {
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			go func(conn *net.TCPConn) {
				defer conn.Close()
				handle(conn)
			}(conn)
		}
	}()
	return netip.MustParseAddrPort(listener.Addr().String())
}

// echo hides the connection's type from io.Copy, which would keep pipes open for splicing.
func echo(conn *net.TCPConn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) }

func greet(name string) func(*net.TCPConn) {
	return func(conn *net.TCPConn) { _, _ = io.WriteString(conn, name) }
}

// ends returns both ends of a new connection through two gateways.
func ends(east, home *replica, service string) (client, backend *net.TCPConn) {
	t := east.t
	listener := listen(t)
	client = dial(t, through(east, home, tcp(service), netip.MustParseAddrPort(listener.Addr().String())))
	_ = listener.SetDeadline(time.Now().Add(patience))
	backend = must(listener.AcceptTCP())
	t.Cleanup(func() { backend.Close() })
	_ = backend.SetDeadline(time.Now().Add(patience))
	passes(t, backend, client)
	return client, backend
}

func connect(address string) (*net.TCPConn, error) {
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

func dial(tb testing.TB, address string) *net.TCPConn {
	tb.Helper()
	conn := must(connect(address))
	tb.Cleanup(func() { conn.Close() })
	return conn
}

// fetch sends a request on a new connection, half-closes it, and returns the whole answer.
func fetch(address, request string) (string, error) {
	conn, err := connect(address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, request); err != nil {
		return "", err
	}
	_ = conn.CloseWrite() // The read reports a reset.
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func answers(t *testing.T, address, request, want string) {
	t.Helper()
	if got, err := fetch(address, request); err != nil || got != want {
		t.Fatalf("got %q and error %v, want %q", got, err, want)
	}
}

func isRefused(t *testing.T, address string) {
	t.Helper()
	if got, err := fetch(address, "hello"); err == nil || os.IsTimeout(err) || got != "" {
		t.Fatalf("got %q and error %v, want a refusal", got, err)
	}
}

func ping(from io.Writer, to io.Reader) error {
	if _, err := io.WriteString(from, "ping"); err != nil {
		return err
	}
	got := make([]byte, 4)
	if _, err := io.ReadFull(to, got); err != nil || string(got) == "ping" {
		return err
	}
	return fmt.Errorf("got %q, want ping", got)
}

func passes(tb testing.TB, from io.Writer, to io.Reader) {
	tb.Helper()
	if err := ping(from, to); err != nil {
		tb.Fatal(err)
	}
}

func isReset(t *testing.T, conn io.Reader) {
	t.Helper()
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("reading ended with %v, want a reset", err)
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

// stall writes until a write makes no progress, and returns how many zeros it wrote.
func stall(conn *net.TCPConn) (written int) {
	defer func() { _ = conn.SetWriteDeadline(time.Now().Add(patience)) }()
	for zeros := make([]byte, 1<<20); ; {
		_ = conn.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
		n, err := conn.Write(zeros)
		if written += n; n == 0 && err != nil {
			return written
		}
	}
}

func (p *Proxy) openSessions() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.sessions)
}
