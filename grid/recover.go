package grid

import "context"

// Recovery is what RecoverLocks did.
type Recovery struct {
	// From is the ID of the member whose copy of the locks was used, or "" if no
	// survivor had one.
	From string
	// Missing is the number of voters that were given up.
	Missing int
	// Warning says in plain words what may have been lost.
	Warning string
}

// RecoverLocks brings locks, holds and counters back after a majority of their
// voters is gone for good. Call it on any one survivor. It starts from the most
// advanced copy among the members in view, ends every lease, and returns when
// locks work again.
//
// It fails with ErrConflict while there is a majority. It cannot tell dead voters
// from voters behind a split: those would go on granting the same locks until
// the split heals, and their work would then be discarded.
func (n *Node) RecoverLocks(ctx context.Context) (Recovery, error) {
	done, err := n.cp.Recover(ctx)
	recovery := Recovery{Missing: done.Missing, Warning: done.Warning}
	if done.From != 0 {
		recovery.From = done.From.String()
	}
	return recovery, err
}
