package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"pilotfish.dev/pilotfish/api"
	"pilotfish.dev/pilotfish/test/internal/bed"
	"pilotfish.dev/pilotfish/test/internal/cluster"
	"pilotfish.dev/pilotfish/test/internal/link"
)

const (
	clients  = 16
	patience = 10 * time.Minute
)

// stage is the clusters of one measure, once it has asked for them.
type stage struct {
	*bed.Bed
	dir string
	// users are ServiceAccounts, so that their requests are authorized, queued and
	// audited as the controller's are.
	users map[*cluster.Cluster]kubernetes.Interface
	// flags are for each start of the controller at home, which serves profiles at profiling if they are wanted.
	flags     []string
	profiling netip.AddrPort
	// added are the real clusters beyond the bed's own.
	added    []*cluster.Cluster
	standIns []*standIn
}

func onStage(ctx context.Context, measure func(context.Context, *stage) ([]figure, error)) ([]figure, error) {
	dir, err := os.MkdirTemp("", "pilotfish-bench-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 6*patience)
	defer cancel()
	s := &stage{dir: dir, users: map[*cluster.Cluster]kubernetes.Interface{}}
	figures, err := measure(ctx, s)
	if s.Bed != nil {
		err = errors.Join(err, s.Stop())
	}
	for _, server := range s.standIns {
		server.close()
	}
	return figures, errors.Join(err, os.RemoveAll(dir))
}

// start starts home, east and west.
func (s *stage) start(ctx context.Context) error { return s.startWith(ctx, bed.Options{}) }

func (s *stage) startWith(ctx context.Context, options bed.Options) (err error) {
	options.Dir, options.Progress = s.dir, func(string) {}
	if s.Bed, err = bed.Start(ctx, options); err != nil {
		return err
	}
	if *profiles != "" {
		if err := s.Home.Host.Reserve(ctx, &s.profiling); err != nil {
			return err
		}
		s.flags = []string{"--pprof-bind-address=" + s.profiling.String()}
		if err := s.restart(ctx); err != nil {
			return err
		}
	}
	for _, c := range s.all() {
		account, err := link.NewAccount(ctx, c, link.Grant{Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}}})
		if err != nil {
			return err
		}
		config := rest.CopyConfig(c.Config)
		config.BearerToken, config.ContentType = account.Kubeconfig.AuthInfos[c.Name].Token, "application/vnd.kubernetes.protobuf"
		if s.users[c], err = kubernetes.NewForConfig(config); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) restart(ctx context.Context) error {
	return errors.Join(s.Pilotfish.Stop(ctx), s.Pilotfish.Start(ctx, s.flags...))
}

func (s *stage) all() []*cluster.Cluster {
	return slices.Concat([]*cluster.Cluster{s.Home}, s.Remotes(), s.added)
}

// namespace makes one in each cluster, opted in at home unless the mode is empty. Merging needs the label everywhere.
func (s *stage) namespace(ctx context.Context, name, mode string) error {
	for _, c := range slices.Backward(s.all()) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if c == s.Home && mode != "" || mode == "merge" {
			namespace.Labels = map[string]string{api.LabelMode: mode}
		}
		if err := c.Create(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}

func newService(n int) *corev1.Service {
	name := fmt.Sprint("web-", n)
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": name}, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}}},
	}
}

func (s *stage) createService(ctx context.Context, c *cluster.Cluster, namespace string, n int) error {
	_, err := s.users[c].CoreV1().Services(namespace).Create(ctx, newService(n), metav1.CreateOptions{})
	return err
}

// inParallel does the numbers from first up to end, with every client busy.
func inParallel(first, end int, do func(n int) error) error {
	var group errgroup.Group
	group.SetLimit(clients)
	for n := first; n < end; n++ {
		group.Go(func() error { return do(n) })
	}
	return group.Wait()
}

// arrivals tells when each new Service of a namespace is seen in east or west.
func (s *stage) arrivals(ctx context.Context, namespace string) (<-chan time.Time, error) {
	seen := make(chan time.Time, 1<<15)
	for _, remote := range s.Remotes() {
		watcher, err := s.users[remote].CoreV1().Services(namespace).Watch(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		go func() {
			for event := range watcher.ResultChan() {
				if event.Type == watch.Added {
					seen <- time.Now()
				}
			}
		}()
	}
	return seen, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// last waits for n times, and returns the latest.
func last(ctx context.Context, seen <-chan time.Time, n int) (latest time.Time, err error) {
	for range n {
		select {
		case latest = <-seen:
		case <-time.After(patience):
			return latest, errors.New("an awaited change never came")
		case <-ctx.Done():
			return latest, ctx.Err()
		}
	}
	return latest, nil
}
