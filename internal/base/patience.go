package base

import "context"

// Patient bounds a wait for the grid by ctx's deadline, or by Patience if it
// has none. It starts a timer, so hot paths call it only once they must wait.
func Patient(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, bounded := ctx.Deadline(); bounded {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, Patience)
}
