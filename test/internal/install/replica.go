package install

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"slices"

	"pilotfish.dev/pilotfish/test/internal/process"
)

// Replica stands for one pod of the Deployment. It keeps its addresses and its log
// across restarts. Starting and stopping are for one caller at a time.
type Replica struct {
	// Name is that of its pid and log files.
	Name                                 string
	WebhookAddr, MetricsAddr, HealthAddr netip.AddrPort

	owner   *Pilotfish
	process *process.Process
}

// AddReplica returns a new replica, which does not run yet.
func (p *Pilotfish) AddReplica(ctx context.Context) (*Replica, error) {
	r := &Replica{Name: Name, owner: p}
	if err := p.Cluster.Host.Reserve(ctx, &r.WebhookAddr, &r.MetricsAddr, &r.HealthAddr); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.replicas = append(p.replicas, r); len(p.replicas) > 1 {
		r.Name = fmt.Sprintf("%s-%d", Name, len(p.replicas))
	}
	return r, nil
}

// Launch runs the controller, and waits for nothing. The flags follow the shipped
// ones, and so override them.
func (r *Replica) Launch(flags ...string) error {
	if r.Running() {
		return fmt.Errorf("%s is running already", r.Name)
	}
	addresses := []string{
		"--webhook-bind-address=" + r.WebhookAddr.String(),
		"--metrics-bind-address=" + r.MetricsAddr.String(),
		"--health-probe-bind-address=" + r.HealthAddr.String(),
	}
	started, err := r.owner.Cluster.Run(r.Name, r.owner.binary, slices.Concat(r.owner.args, addresses, flags)...)
	if err != nil {
		return err
	}
	r.process = started
	return nil
}

// Start is Launch, and then waits until the replica is ready and, if webhook calls
// are routed to it, gets them. It does not wait for the replica to lead.
func (r *Replica) Start(ctx context.Context, flags ...string) error {
	if err := r.Launch(flags...); err != nil {
		return err
	}
	if err := r.process.Await(ctx, r.Name+" to be ready", r.Ready); err != nil {
		return err
	}
	if r.owner.servingReplica() != r {
		return nil
	}
	return r.owner.AwaitAdmission(ctx)
}

// Running reports whether the replica has a live process.
func (r *Replica) Running() bool {
	return r.process != nil && r.process.Running()
}

// PID returns the process ID of a replica that has been launched.
func (r *Replica) PID() int { return r.process.PID() }

// Stop sends SIGTERM, if the replica runs, and expects a clean exit.
func (r *Replica) Stop(ctx context.Context) error {
	if !r.Running() {
		return nil
	}
	return r.process.Stop(ctx)
}

// Kill sends SIGKILL, if the replica runs. The next leader then has to wait for
// the Lease to run out.
func (r *Replica) Kill() error {
	if !r.Running() {
		return nil
	}
	return r.process.Kill()
}

// Live is the liveness probe.
func (r *Replica) Live(ctx context.Context) error {
	_, err := fetch(ctx, http.DefaultClient, "http://"+r.HealthAddr.String()+"/healthz", nil)
	return err
}

// Ready is the readiness probe.
func (r *Replica) Ready(ctx context.Context) error {
	_, err := fetch(ctx, http.DefaultClient, "http://"+r.HealthAddr.String()+"/readyz", nil)
	return err
}

// Metrics returns the metrics in Prometheus's text format. It asks as the cluster's
// administrator, and works for a replica that has no certificate yet.
func (r *Replica) Metrics(ctx context.Context) (string, error) {
	return r.Scrape(ctx, r.owner.Cluster.Config.BearerToken, &tls.Config{InsecureSkipVerify: true})
}

// Scrape is Metrics with a token and a trust of the caller's choice.
func (r *Replica) Scrape(ctx context.Context, token string, trust *tls.Config) (string, error) {
	scraper := &http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	return fetch(ctx, scraper, "https://"+r.MetricsAddr.String()+"/metrics", http.Header{"Authorization": {"Bearer " + token}})
}

func fetch(ctx context.Context, client *http.Client, url string, header http.Header) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	maps.Copy(request.Header, header)
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// LogFile is where the replica's output goes.
func (r *Replica) LogFile() string {
	return process.Spec{Dir: r.owner.Cluster.Dir, Name: r.Name}.LogFile()
}

// Log returns all that the replica has printed.
func (r *Replica) Log() (string, error) {
	log, err := os.ReadFile(r.LogFile())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(log), err
}

// fault matches a race report or a panic, recovered or not, with its stack: the
// lines up to the next JSON record.
var fault = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: |.*Observed a panic|.*panic serving).*(\n+[^{\n].*){0,80}`)

// CheckLog reports the first data race or panic in the replica's log.
func (r *Replica) CheckLog() error {
	log, err := r.Log()
	if found := fault.FindString(log); found != "" {
		return fmt.Errorf("%s shows a fault:\n%s", r.LogFile(), found)
	}
	return err
}
