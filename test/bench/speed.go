package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pilotfish.dev/pilotfish/test/internal/bed"
	"pilotfish.dev/pilotfish/test/internal/cluster"
)

const (
	// pause lets what follows a round, such as a status write, end before the next.
	pause = 60 * time.Millisecond
)

// createEverywhere is the floor. Each Service is made at home first, and then in both remotes at once. Each
// cluster has clients of its own, so that none of them waits for another cluster's answer.
func (s *stage) createEverywhere(ctx context.Context, namespace string, first, end int) error {
	var copying errgroup.Group
	var queues []chan int
	for _, remote := range s.Remotes() {
		made := make(chan int, end-first)
		queues = append(queues, made)
		for range min(clients, end-first) {
			copying.Go(func() error {
				for n := range made {
					if err := s.createService(ctx, remote, namespace, n); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	err := inParallel(first, end, func(n int) error {
		err := s.createService(ctx, s.Home, namespace, n)
		for _, made := range queues {
			made <- n
		}
		return err
	})
	for _, made := range queues {
		close(made)
	}
	return errors.Join(err, copying.Wait())
}

// timeCopies makes a namespace, and returns a function that makes Services there and
// times them until a watch has shown each in both remotes.
func (s *stage) timeCopies(ctx context.Context, namespace, mode string) (func(first, count int) (time.Duration, error), error) {
	if err := s.namespace(ctx, namespace, mode); err != nil {
		return nil, err
	}
	seen, err := s.arrivals(ctx, namespace)
	return func(first, count int) (time.Duration, error) {
		time.Sleep(pause)
		start := time.Now()
		var err error
		if mode == "" {
			err = s.createEverywhere(ctx, namespace, first, first+count)
		} else {
			err = inParallel(first, first+count, func(n int) error { return s.createService(ctx, s.Home, namespace, n) })
		}
		if err != nil {
			return 0, err
		}
		end, err := last(ctx, seen, 2*count)
		return end.Sub(start), err
	}, err
}

func measureLatency(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	ours, err := s.timeCopies(ctx, "ours", "reroute")
	floor, again := s.timeCopies(ctx, "floor", "")
	if err := errors.Join(err, again); err != nil {
		return nil, err
	}
	one, err := s.compareProfiled(ctx, "service", "One Service (x floor)", oneServiceRatio,
		func(n int) (time.Duration, error) { return ours(n, 1) }, func(n int) (time.Duration, error) { return floor(n, 1) })
	if err != nil {
		return nil, err
	}

	propagation, err := s.compareSlices(ctx, "A remote slice's change (x floor)")
	return []figure{one, propagation}, err
}

func measureMergedLatency(how string, options bed.Options) func(context.Context, *stage) ([]figure, error) {
	return func(ctx context.Context, s *stage) ([]figure, error) {
		if err := s.startWith(ctx, options); err != nil {
			return nil, err
		}
		if err := errors.Join(s.namespace(ctx, "ours", "merge"), s.namespace(ctx, "floor", "")); err != nil {
			return nil, err
		}
		for _, c := range s.all() {
			if err := errors.Join(s.createService(ctx, c, "ours", 0), s.createService(ctx, c, "floor", 0)); err != nil {
				return nil, err
			}
		}
		propagation, err := s.compareSlices(ctx, "A remote slice's change, "+how+" (x floor)")
		return []figure{propagation}, err
	}
}

// compareSlices needs the Service web-0 in the namespaces ours and floor.
func (s *stage) compareSlices(ctx context.Context, what string) (figure, error) {
	remote, err := s.timeSlice(ctx, s.East, "ours")
	direct, again := s.timeSlice(ctx, s.Home, "floor")
	if err := errors.Join(err, again, s.idle(ctx)); err != nil {
		return figure{}, err
	}
	return s.compareProfiled(ctx, "slice", what, propagationRatio, remote, direct)
}

// compareProfiled is compare for a single change, and saves the controller's profiles under a name if they are wanted.
func (s *stage) compareProfiled(ctx context.Context, name, what string, limit float64, ours, floor timer) (f figure, err error) {
	err = s.profiled(ctx, name, func() (err error) {
		f, err = median.compare(what, limit, *rounds, ours, floor)
		return err
	})
	return f, err
}

// timeSlice gives web-0 a slice in a cluster, and returns a function that changes it and
// times that until a watch shows it at home. A remote's change exists, and so is timed,
// from when a watch there shows it; a direct one from the call.
func (s *stage) timeSlice(ctx context.Context, in *cluster.Cluster, namespace string) (timer, error) {
	const marker = "198.18.0.1"
	seen := map[*cluster.Cluster]chan time.Time{s.Home: make(chan time.Time, 1), in: make(chan time.Time, 1)}
	for c, times := range seen {
		watcher, err := s.users[c].DiscoveryV1().EndpointSlices(namespace).Watch(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=web-0"})
		if err != nil {
			return nil, err
		}
		go func() {
			for event := range watcher.ResultChan() {
				if slice, ok := event.Object.(*discoveryv1.EndpointSlice); ok && len(slice.Endpoints) > 0 && slice.Endpoints[0].Addresses[0] == marker {
					times <- time.Now()
				}
			}
		}()
	}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: "timed", Labels: map[string]string{discoveryv1.LabelServiceName: "web-0"}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	}
	for n := range 10 {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("198.18.0.", n+1)}})
	}
	change := func(round int) (took time.Duration, err error) {
		time.Sleep(pause)
		slice.Endpoints[1].Conditions.Ready = new(round%2 == 1)
		slice.ManagedFields = nil // The server keeps its own, so the shortest request leaves them out.
		client, start := s.users[in].DiscoveryV1().EndpointSlices(namespace), time.Now()
		if slice.UID == "" {
			slice, err = client.Create(ctx, slice, metav1.CreateOptions{})
		} else {
			slice, err = client.Update(ctx, slice, metav1.UpdateOptions{})
		}
		if err == nil && in != s.Home {
			start, err = last(ctx, seen[in], 1)
		}
		if err != nil {
			return 0, err
		}
		end, err := last(ctx, seen[s.Home], 1)
		return end.Sub(start), err
	}
	_, err := change(1)
	return change, err
}

func measureThroughput(count, rounds int) func(context.Context, *stage) ([]figure, error) {
	return func(ctx context.Context, s *stage) ([]figure, error) {
		if err := s.start(ctx); err != nil {
			return nil, err
		}
		side := func(name, mode string) timer {
			return func(round int) (time.Duration, error) {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				timed, err := s.timeCopies(ctx, fmt.Sprint(name, "-", round), mode)
				if err := errors.Join(err, s.idle(ctx)); err != nil {
					return 0, err
				}
				return timed(0, count)
			}
		}
		var f figure
		err := s.profiled(ctx, fmt.Sprint("burst-", count), func() (err error) {
			f, err = mean.compare(fmt.Sprint(count, " Services at once (x floor)"), manyRatio, rounds, side("ours", "reroute"), side("floor", ""))
			return err
		})
		used, again := s.used()
		f.detail += fmt.Sprintf("; the controller took %.2f s of CPU time a round", used.cpuSeconds/float64(rounds))
		return []figure{f}, errors.Join(err, again)
	}
}
