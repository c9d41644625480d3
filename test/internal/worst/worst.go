// Package worst makes the worst objects that an API server accepts, of each kind that Pilotfish
// reads: the largest, the emptiest, the oddly spelled, and those that bear Pilotfish's own marks.
//
// Nothing that it makes has the controller send traffic anywhere. No load balancer has a
// hostname, which would be looked up. A probe or a kubeconfig names only the cluster's own API
// server, which must be on loopback. Other addresses are only stored, since no pod runs.
package worst

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"pilotfish.dev/pilotfish/test/internal/cluster"
)

// attempts is how often a shape is drawn before it counts as always refused. One draw may
// collide with an object that exists, or with a write of the controller's.
const attempts = 8

// shape is one way for an object to be bad.
type shape struct {
	name string
	draw func(*generator) draft
}

// kind is a type of object, and its shapes.
type kind struct {
	object client.Object
	shapes []shape
}

// tenantKinds has Services first, so that the other objects have some to refer to.
var tenantKinds = []kind{services, endpointSlices, pods, workloads, serviceSets, serviceExports, serviceImports, namespaces}

// Shapes returns the n for which Fill makes every shape once.
func Shapes() (n int) {
	for _, k := range tenantKinds {
		n += len(k.shapes)
	}
	return n
}

// Fill does what the worst tenant could to a namespace that exists. It makes one ordinary Service
// for the other objects to refer to, and then n objects, using every shape before it repeats one.
// It leaves out the kinds that the cluster has no CRD for, and fails if a shape is always refused.
//
// The objects follow from random and from the Services that the namespace already has, which Fill
// may deface. The namespace keeps its mode. Some objects have finalizers, so call Empty to remove them.
func Fill(ctx context.Context, c *cluster.Cluster, namespace string, random *rand.Rand, n int) error {
	g, err := newGenerator(ctx, c, namespace)
	if err != nil {
		return err
	}
	shapes, err := shapesIn(ctx, c, tenantKinds)
	if err != nil {
		return err
	}
	var chosen []int
	for len(chosen) < n {
		chosen = append(chosen, random.Perm(len(shapes))...)
	}
	chosen = chosen[:n]
	slices.Sort(chosen)

	todo := []shape{{"an ordinary Service", ordinaryService}}
	for _, i := range chosen {
		todo = append(todo, shapes[i])
	}
	_, err = g.makeAll(ctx, todo, random)
	return err
}

// FillCluster makes every shape of what only an administrator can: Nodes and, where the cluster has
// the CRD, links. The links never connect, and cover no existing namespace but the given one.
// Call remove whether or not there is an error.
func FillCluster(ctx context.Context, c *cluster.Cluster, namespace string, random *rand.Rand) (remove func(context.Context) error, err error) {
	var made []client.Object
	remove = func(ctx context.Context) error { return removeAll(ctx, c, made) }
	g, err := newGenerator(ctx, c, namespace)
	if err != nil {
		return remove, err
	}
	shapes, err := shapesIn(ctx, c, []kind{nodes, links})
	if err != nil {
		return remove, err
	}
	made, err = g.makeAll(ctx, shapes, random)
	return remove, err
}

// shapesIn returns the shapes of those kinds that a cluster serves.
func shapesIn(ctx context.Context, c *cluster.Cluster, kinds []kind) (shapes []shape, err error) {
	for _, k := range kinds {
		switch _, err := listKind(ctx, c, k.object, client.Limit(1)); {
		case err == nil:
			shapes = append(shapes, k.shapes...)
		case !isNotServed(err):
			return nil, err
		}
	}
	return shapes, nil
}

// makeAll makes one object of each shape, and returns all that it created.
func (g *generator) makeAll(ctx context.Context, shapes []shape, random *rand.Rand) ([]client.Object, error) {
	var failures []error
	for _, s := range shapes {
		// Each shape has a source of its own, so that a retry does not change the later ones.
		g.Rand = rand.New(rand.NewPCG(random.Uint64(), random.Uint64()))
		var drawn draft
		var err error
		for g.attempt = range attempts {
			drawn = s.draw(g)
			if err = g.store(ctx, drawn); !isRefusal(err) {
				break
			}
		}
		if drawn.overflows && isOverflow(err) {
			continue
		}
		if isRefusal(err) {
			// A refusal may quote the whole object.
			failures = append(failures, fmt.Errorf("%s always refuses %s: %.600s", g.cluster.Name, s.name, err.Error()))
		} else if err != nil {
			return g.created, fmt.Errorf("making %s in %s: %w", s.name, g.cluster.Name, err)
		}
	}
	return g.created, cmp.Or(ctx.Err(), errors.Join(failures...))
}

// isOverflow reports whether a number was refused as too large for its field. Kubernetes 1.37 checks that and 1.34 does
// not, so only the older one can be given such a shape.
func isOverflow(err error) bool {
	return apierrors.IsInvalid(err) && strings.Contains(err.Error(), "must be of type integer with format int32")
}

func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) ||
		apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err)
}
