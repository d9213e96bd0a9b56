package grid

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Status is the grid as one member sees it.
type Status struct {
	// Members are the live members, oldest first.
	Members []Member
	// Leader is the address of the member that decides locks; "" while there
	// is none, or in a grid of one with no port.
	Leader string
	// Safe means that nothing is moving, every partition has its copies and
	// every voter is live. A Safe grid of three or more can lose any one member.
	Safe bool
	// Problems says in plain words why it is not Safe.
	Problems []string
}

// Member is one start of one instance.
type Member struct {
	ID    string
	Addr  string
	Voter bool // it keeps a copy of the locks and counters, and elects their leader
}

// Status reports on the grid. It answers before this member has joined, and
// without a majority.
func (n *Node) Status(ctx context.Context) (Status, error) {
	if n.halting.Load() {
		return Status{}, fmt.Errorf("%w: this member has been shut down", ErrClosed)
	}
	view := n.members.View()
	if !view.Joined {
		return Status{Problems: []string{"this member has not joined a grid: " + view.Waiting}}, nil
	}
	group, groupErr := n.cp.Status(ctx)
	maps, mapErr := n.maps.Status(ctx)
	if err := ctx.Err(); err != nil {
		return Status{}, err
	}

	var status Status
	for _, m := range view.Members {
		status.Members = append(status.Members, Member{m.ID.String(), m.Addr, slices.Contains(group.Voters, m.ID)})
		if m.ID == group.Leader {
			status.Leader = m.Addr
		}
	}
	if err := errors.Join(groupErr, group.Err); err != nil {
		status.Problems = append(status.Problems, err.Error())
	} else if !group.Safe {
		status.Problems = append(status.Problems,
			fmt.Sprintf("the voters are changing: %d of %d are live", len(group.Voters), group.Seats))
	}
	if mapErr != nil {
		status.Problems = append(status.Problems, mapErr.Error())
	} else if !maps.Safe {
		status.Problems = append(status.Problems, maps.Reason)
	}
	status.Safe = len(status.Problems) == 0
	return status, nil
}
