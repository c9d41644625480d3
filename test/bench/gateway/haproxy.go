//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
)

// The cipher is the one that Go chooses, and is faster than OpenSSL's first choice. The buffers are larger than
// HAProxy's default, which raises its throughput, and it holds none for an idle connection.
const haproxyCommonConfig = `global
  maxconn 6000
  stats socket %s
  tune.bufsize 131072
  ssl-default-bind-options ssl-min-ver TLSv1.3
  ssl-default-server-options ssl-min-ver TLSv1.3
  ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
  ssl-default-server-ciphersuites TLS_AES_128_GCM_SHA256
defaults
  mode tcp
  backlog 4096
  option tcp-smart-connect
  timeout connect 10s
  timeout client 10m
  timeout server 10m
`

const haproxyEntryConfig = `listen entry
  bind %s
  server exit %s ssl crt %s ca-file %s verify required verifyhost home.gateway.test
`

const haproxyExitConfig = `listen exit
  bind %s ssl crt %s ca-file %s verify required
  server backend %s
`

const haproxyWeightedConfig = `listen weighted
  bind %s
  balance roundrobin
  server local %[2]s weight 90
  server remote %[2]s weight 10
`

func (s *stage) haproxySocket(on *side) string { return filepath.Join(s.dir, on.name+".sock") }

func (s *stage) startHAProxy(on *side, section string) error {
	config := filepath.Join(s.dir, on.name+".cfg")
	if err := os.WriteFile(config, fmt.Appendf(nil, haproxyCommonConfig+"%s", s.haproxySocket(on), section), 0o600); err != nil {
		return err
	}
	return s.launch(on, haproxy, nil, "haproxy", "-db", "-f", config)
}

// haproxyResumptions says how many of HAProxy's sessions were resumed. If few were, its figures are worse than they need be.
func (s *stage) haproxyResumptions(ctx context.Context) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.haproxySocket(s.home))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "show stat exit 1 -1 typed\n"); err != nil {
		return "", err
	}
	stats, err := io.ReadAll(conn)
	if err != nil {
		return "", err
	}
	counts := regexp.MustCompile(`(?s)\.ssl_sess\.\S*:(\d+)\n.*\.ssl_reused_sess\.\S*:(\d+)\n`).FindSubmatch(stats)
	if counts == nil {
		return "", errors.New("HAProxy's statistics do not count its TLS sessions; use HAProxy 2.4 or later")
	}
	return fmt.Sprintf("HAProxy made %s new TLS sessions, and resumed %s", counts[1], counts[2]), nil
}
