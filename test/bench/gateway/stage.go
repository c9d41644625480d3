//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"pilotfish.dev/pilotfish/internal/pki"
	"pilotfish.dev/pilotfish/internal/plan/tunnel"
	"pilotfish.dev/pilotfish/test/internal/lan"
	"pilotfish.dev/pilotfish/test/internal/process"
	"pilotfish.dev/pilotfish/test/internal/sandbox"
)

// contender is one way from the client to the backend.
type contender string

const (
	gateway contender = "gateway"
	haproxy contender = "haproxy"
	relay   contender = "relay"
	direct  contender = "direct"
)

var everyone = []contender{gateway, haproxy, relay, direct}

// Every server has a network namespace that only the bench uses, so the ports are fixed.
const (
	backendPort                      = 7000
	haproxyEntry, haproxyExit        = 7001, 7002
	relayEntry, relayExit            = 7003, 7004
	gatewayExit, gatewayProfiling    = 7005, 7006
	haproxyWeighted, gatewayWeighted = 7007, 7008
	gatewayUDP, gatewayFirst         = 9999, 10000
)

// side is a machine with one end of each contender.
type side struct {
	name string
	*lan.Machine
	// secret is the data of its gateway's Secret.
	secret    map[string][]byte
	processes map[contender]*process.Process
}

func (s *side) at(port uint16) string { return netip.AddrPortFrom(s.Addr, port).String() }

// stage is the bench's network. This process is the client, its connections enter at east, and home has the backend.
type stage struct {
	dir, profiles string
	services      int
	east, home    *side
}

func (s *stage) sides() []*side { return []*side{s.east, s.home} }

func (s *stage) other(than *side) *side {
	if than == s.east {
		return s.home
	}
	return s.east
}

func (s *stage) address(of contender) string {
	return map[contender]string{
		gateway: s.east.at(gatewayFirst), haproxy: s.east.at(haproxyEntry), relay: s.east.at(relayEntry), direct: s.home.at(backendPort),
	}[of]
}

// weightedAddress leads through one proxy, which divides connections by weight and uses no tunnel.
func (s *stage) weightedAddress(of contender) string {
	return map[contender]string{gateway: s.east.at(gatewayWeighted), haproxy: s.east.at(haproxyWeighted), direct: s.address(direct)}[of]
}

func (s *stage) start(ctx context.Context, box *sandbox.Sandbox) error {
	network, err := lan.New(ctx, box)
	if err != nil {
		return err
	}
	if s.east, err = s.newSide(ctx, network, "east"); err != nil {
		return err
	}
	if s.home, err = s.newSide(ctx, network, "home"); err != nil {
		return err
	}
	log.Printf("Starting an API server with %d Services", s.services)
	api, err := s.startCluster(ctx, network)
	if err != nil {
		return err
	}
	if err := errors.Join(
		s.startGateway(ctx, api, s.home), s.startGateway(ctx, api, s.east),
		s.startHAProxy(s.home, fmt.Sprintf(haproxyExitConfig, s.home.at(haproxyExit), s.keyFile(s.home), s.caFile(s.east), s.address(direct))),
		s.startHAProxy(s.east, fmt.Sprintf(haproxyEntryConfig, s.address(haproxy), s.home.at(haproxyExit), s.keyFile(s.east), s.caFile(s.home))+
			fmt.Sprintf(haproxyWeightedConfig, s.weightedAddress(haproxy), s.address(direct))),
		s.startRole(s.home, direct, backendRole, s.address(direct)),
		s.startRole(s.home, relay, exitRole, s.home.at(relayExit), s.address(direct), s.keyFile(s.home), s.caFile(s.east)),
		s.startRole(s.east, relay, entryRole, s.address(relay), s.home.at(relayExit), s.keyFile(s.east), s.caFile(s.home)),
	); err != nil {
		return err
	}
	for _, c := range everyone {
		if err := s.home.processes[c].Await(ctx, string(c)+" answers", func(ctx context.Context) error {
			_, err := firstByte(ctx, s.address(c))
			return err
		}); err != nil {
			return err
		}
	}
	// The gateways go on without it, and it would take CPU time from whichever round it happened to be busy in.
	return api.Stop()
}

func (s *stage) keyFile(of *side) string { return filepath.Join(s.dir, of.name+".pem") }
func (s *stage) caFile(of *side) string  { return filepath.Join(s.dir, of.name+"-ca.pem") }

func certificateName(side string) string { return side + ".gateway.test" }

// newSide makes a machine, and the certificate that all contenders there use.
func (s *stage) newSide(ctx context.Context, network *lan.LAN, name string) (_ *side, err error) {
	made := &side{name: name, processes: map[contender]*process.Process{}}
	if made.Machine, err = network.AddMachine(ctx); err != nil {
		return nil, err
	}
	policy := pki.Policy{Lifetimes: pki.Lifetimes{CA: 1000 * time.Hour, Serving: 100 * time.Hour}, Host: certificateName(name), Client: true}
	var keys pki.Keyring
	now := time.Now()
	for step, due := policy.Next(keys, now); !due.After(now); step, due = policy.Next(keys, now) {
		if keys, err = policy.Take(step, keys, now); err != nil {
			return nil, err
		}
	}
	if made.secret, err = keys.Encode(); err != nil {
		return nil, err
	}
	return made, errors.Join(
		os.WriteFile(s.keyFile(made), slices.Concat(made.secret[corev1.TLSCertKey], made.secret[corev1.TLSPrivateKeyKey]), 0o600),
		os.WriteFile(s.caFile(made), made.secret[tunnel.BundleKey], 0o600))
}

func (s *stage) launch(on *side, as contender, env []string, program string, args ...string) (err error) {
	on.processes[as], err = process.Start(process.Spec{Dir: s.dir, Name: on.name + "-" + string(as), Argv: on.Argv(program, args...), Env: env})
	return err
}

func (s *stage) startRole(on *side, as contender, role string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return s.launch(on, as, []string{roleVariable + "=" + role}, self, args...)
}

func (s *stage) pid(on *side, of contender) (string, error) {
	pid, err := os.ReadFile(filepath.Join(s.dir, on.processes[of].Name+".pid"))
	return strings.TrimSpace(string(pid)), err
}

// resident returns the resident memory of a contender's two ends, in MiB.
func (s *stage) resident(of contender) (mib [2]float64, _ error) {
	for i, on := range s.sides() {
		pid, err := s.pid(on, of)
		if err != nil {
			return mib, err
		}
		statm, err := os.ReadFile("/proc/" + pid + "/statm")
		if err != nil {
			return mib, err
		}
		var size, pages int
		if _, err := fmt.Sscan(string(statm), &size, &pages); err != nil {
			return mib, err
		}
		mib[i] = float64(pages*os.Getpagesize()) / (1 << 20)
	}
	return mib, nil
}
