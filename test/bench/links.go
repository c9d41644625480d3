package main

import (
	"context"
	"errors"
	"fmt"

	"pilotfish.dev/pilotfish/test/internal/bed"
	"pilotfish.dev/pilotfish/test/internal/link"
)

const linkedServices = 200

// measureLinks starts the controller with 2 and then with 20 empty stand-in clusters to
// fill, and the same Services at home.
func measureLinks(ctx context.Context, s *stage) ([]figure, error) {
	if err := s.startWith(ctx, bed.Options{Alone: true}); err != nil {
		return nil, err
	}
	if err := s.namespace(ctx, sized, "reroute"); err != nil {
		return nil, err
	}
	if err := errors.Join(s.populate(ctx, sized, 0, linkedServices), s.idle(ctx)); err != nil {
		return nil, err
	}
	var used []usage
	for _, links := range []int{2, 20} {
		if err := s.Pilotfish.Stop(ctx); err != nil {
			return nil, err
		}
		for _, server := range s.standIns {
			server.reset(sized)
		}
		for len(s.standIns) < links {
			server := startStandIn(fmt.Sprint("stand-in-", len(s.standIns)), sized)
			s.standIns = append(s.standIns, server)
			if err := link.Create(ctx, s.Home, link.New(server.name), server.kubeconfig()); err != nil {
				return nil, err
			}
		}
		if err := errors.Join(s.Pilotfish.Start(ctx, s.flags...), s.awaitImported(ctx, links*linkedServices*podsPerService)); err != nil {
			return nil, err
		}
		u, err := s.usage(ctx, 2*links*linkedServices)
		if err != nil {
			return nil, err
		}
		used = append(used, u)
	}
	return growth("ten times the links", used[0], used[1]), nil
}
