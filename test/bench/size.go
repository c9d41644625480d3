package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"pilotfish.dev/pilotfish/test/internal/cluster"
)

const (
	podsPerService = 10
	sized          = "sized"
)

// populate makes rerouted Services at home, each with ready pods that have the bulk of
// a Deployment's. Pods come first, so that their slices are written once.
func (s *stage) populate(ctx context.Context, namespace string, first, end int) error {
	if err := s.Home.CreatePod(ctx, cluster.NewPod(namespace, fmt.Sprint("first-", first), nil)); err != nil {
		return err
	}
	pods := s.users[s.Home].CoreV1().Pods(namespace)
	if err := inParallel(first*podsPerService, end*podsPerService, func(n int) error {
		app := fmt.Sprint("web-", n/podsPerService)
		pod := cluster.NewPod(namespace, fmt.Sprint(app, "-7d4b9c8f6-", n), map[string]string{"app": app, "tier": "front", "pod-template-hash": "7d4b9c8f6"})
		for i := range 10 {
			pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of an ordinary length"})
		}
		pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		pod.Status.Phase, pod.Status.PodIPs = corev1.PodRunning, []corev1.PodIP{{IP: fmt.Sprintf("198.18.%d.%d", n/250, n%250+1)}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	}); err != nil {
		return err
	}
	return inParallel(first, end, func(n int) error { return s.createService(ctx, s.Home, namespace, n) })
}

func measureSize(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	if err := s.namespace(ctx, sized, "reroute"); err != nil {
		return nil, err
	}
	var used []usage
	for _, step := range [][2]int{{0, *services / 10}, {*services / 10, *services}} {
		count := step[1]
		if err := s.populate(ctx, sized, step[0], count); err != nil {
			return nil, err
		}
		if err := s.awaitImported(ctx, 2*count*podsPerService); err != nil {
			return nil, err
		}
		u, err := s.usage(ctx, 4*count)
		if err != nil {
			return nil, err
		}
		used = append(used, u)
	}

	figures, err := s.restAndRestart(ctx, "size", fmt.Sprintf("%d Services and %d pods", *services, *services*podsPerService), residentMiB)
	if err != nil {
		return nil, err
	}
	overtaking, err := s.measureOvertaking(ctx, *services)
	return slices.Concat(figures, overtaking, growth("ten times the Services and pods", used[0], used[1])), err
}

// measureOvertaking restarts the controller with every copy out of date, and makes a new
// Service and a new pod once the repairs have begun.
func (s *stage) measureOvertaking(ctx context.Context, services int) ([]figure, error) {
	if err := s.Pilotfish.Stop(ctx); err != nil {
		return nil, err
	}
	if err := inParallel(0, services, func(n int) error {
		_, err := s.users[s.Home].CoreV1().Services(sized).Patch(ctx, fmt.Sprint("web-", n), types.MergePatchType,
			[]byte(`{"metadata":{"labels":{"edited":"while-down"}}}`), metav1.PatchOptions{})
		return err
	}); err != nil {
		return nil, err
	}
	create, err := s.timeCopies(ctx, "news", "reroute")
	if err != nil {
		return nil, err
	}
	repairs, err := s.users[s.East].CoreV1().Services(sized).Watch(ctx, metav1.ListOptions{LabelSelector: "edited"})
	if err != nil {
		return nil, err
	}
	repaired := make(chan time.Time, services)
	go func() {
		for range repairs.ResultChan() {
			repaired <- time.Now()
		}
	}()
	if err := s.Pilotfish.Start(ctx, s.flags...); err != nil {
		return nil, err
	}
	began, err := last(ctx, repaired, 1)
	if err != nil {
		return nil, err
	}
	newService, err := create(0, 1)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if _, err := s.timeSlice(ctx, s.East, "news"); err != nil {
		return nil, err
	}
	newEndpoint := time.Since(start) - pause
	ended, err := last(ctx, repaired, services-1)
	share := func(what string, took time.Duration) figure {
		return figure{
			what: what + " during a review (share of it)", value: float64(took) / float64(ended.Sub(began)), limit: overtakingShare,
			detail: fmt.Sprintf("%v, while repairing %d copies took %v", took.Round(time.Millisecond), services, ended.Sub(began).Round(time.Millisecond)),
		}
	}
	return []figure{share("A new Service", newService), share("An endpoint change", newEndpoint)}, err
}
