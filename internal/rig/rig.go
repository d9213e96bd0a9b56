// Package rig lets a test start a member on its own network and wall clock,
// and end it abruptly, without any of that showing in grid.Config.
package rig

import (
	"context"
	"time"

	"github.com/filbertgrid/filbert/internal/transport"
)

// Rig is what a member takes from its surroundings.
type Rig struct {
	Network transport.Network
	Wall    func() time.Time
	// Crash is set by grid.Start. It stops the member with no hand-over.
	Crash func()
}

type key struct{}

// With makes grid.Start use r when it is given the context returned.
func With(ctx context.Context, r *Rig) context.Context {
	return context.WithValue(ctx, key{}, r)
}

// From returns the Rig in ctx. What is not set there is the machine's own.
func From(ctx context.Context) *Rig {
	r, found := ctx.Value(key{}).(*Rig)
	if !found {
		r = new(Rig)
	}
	if r.Network == nil {
		r.Network = transport.OS{}
	}
	if r.Wall == nil {
		r.Wall = time.Now
	}
	return r
}
