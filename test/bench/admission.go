package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"syscall"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"pilotfish.dev/pilotfish/test/internal/checkout"
	"pilotfish.dev/pilotfish/webhook"
)

// A round of admission is 1,000 reviews, so its milliseconds are one review's microseconds.
const (
	admissionRounds = 40
	batchesInRound  = 10
	reviewsInBatch  = 100
)

// measureAdmission times the handlers in this process, with their routes and metrics, but without TLS or a socket.
func measureAdmission(ctx context.Context, _ *stage) (figures []figure, err error) {
	// With a second core, the garbage collector would spend idle time that the work does not need.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	server := ctrlwebhook.NewServer(ctrlwebhook.Options{})
	webhook.Register(server, webhook.Options{Namespace: "pilotfish-system", MergingManagers: []string{"helm"}})

	for _, review := range []struct{ what, file string }{
		{"Admitting a create", "create.json"},
		{"Admitting a changed selector", "update.json"},
	} {
		body, err := os.ReadFile(checkout.Path("webhook/testdata/" + review.file))
		if err != nil {
			return nil, err
		}
		admit, err := admitting(ctx, server.WebhookMux(), body)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", review.file, err)
		}
		ours, floor, err := interleave(admit, func() error { return decodeServices(body) })
		if err != nil {
			return nil, err
		}
		figures = append(figures, figure{
			what: review.what + ", over decoding its Services", limit: admissionRatio,
			value: median.ratio(ours, floor), spread: median.spread(ours, floor),
			detail: fmt.Sprintf("median %v over %v of CPU time, of %d rounds of %d reviews",
				ours.quantile(0.5), floor.quantile(0.5), admissionRounds, batchesInRound*reviewsInBatch),
		})
	}
	return figures, nil
}

// admitting returns a function that has the handlers answer a review. It fails unless the answer has a patch, so that
// no refusal or shortcut is timed.
func admitting(ctx context.Context, handlers http.Handler, body []byte) (func() error, error) {
	reader, recorder := bytes.NewReader(body), httptest.NewRecorder()
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/services/reroute", reader)
	admit := func() error {
		reader.Reset(body)
		recorder.Body.Reset()
		handlers.ServeHTTP(recorder, request)
		return ctx.Err()
	}
	if err := admit(); err != nil {
		return nil, err
	}
	var answer admissionv1.AdmissionReview
	if err := utiljson.Unmarshal(recorder.Body.Bytes(), &answer); err != nil || answer.Response == nil || answer.Response.Patch == nil {
		return nil, fmt.Errorf("the answer has no patch: %s", recorder.Body)
	}
	return admit, nil
}

// decodeServices is the floor: one call to the handlers' JSON library, which keeps nothing of a review but its Services.
func decodeServices(body []byte) error {
	var review struct {
		Request struct {
			Object    *corev1.Service `json:"object"`
			OldObject *corev1.Service `json:"oldObject"`
		} `json:"request"`
	}
	return utiljson.Unmarshal(body, &review)
}

// interleave alternates batches of two kinds of work, changing which goes first, and adds them up to rounds. A batch is
// too short to have its share of garbage collection, and a shared machine's speed drifts over anything longer. So each
// round takes its batches from all through the run.
func interleave(admit, decode func() error) (ours, floor samples, err error) {
	taken := [2]samples{make(samples, admissionRounds), make(samples, admissionRounds)}
	for batch := range batchesInRound {
		for round := range admissionRounds {
			for turn := range 2 {
				side := (batch + round + turn) % 2
				took, err := timeBatch([]func() error{admit, decode}[side])
				if err != nil {
					return nil, nil, err
				}
				taken[side][round] += took
			}
		}
	}
	return taken[0], taken[1], nil
}

// timeBatch goes by this process's CPU time, which other load on the machine changes less than it does the clock's.
func timeBatch(work func() error) (time.Duration, error) {
	began, err := ownCPUTime()
	for i := 0; i < reviewsInBatch && err == nil; i++ {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	ended, err := ownCPUTime()
	return ended - began, err
}

func ownCPUTime() (time.Duration, error) {
	var used syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), err
}
