package grid_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

// startAlone starts a grid of one. A service would give Addr, Join and Secret.
func startAlone() *grid.Node {
	node, err := grid.Start(context.Background(), grid.Config{})
	if err != nil {
		log.Fatal(err)
	}
	return node
}

func ExampleFencedLock_Lock() {
	ctx, node := context.Background(), startAlone()
	defer node.Close()

	lease, err := node.FencedLock("invoice:42").Lock(ctx, grid.MaxWait(5*time.Second))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = lease.Unlock(ctx) }()

	_, err = node.FencedLock("invoice:42").TryLock(ctx)
	fmt.Println(errors.Is(err, grid.ErrLocked))
	// Output: true
}

// A booking needs a room and a coupon at once, for three seconds at most.
func ExampleNode_MultiLock() {
	ctx, node := context.Background(), startAlone()
	defer node.Close()

	err := node.MultiLock("room:101", "coupon:spring").Do(ctx, func(ctx context.Context, fence grid.Fence) error {
		// Pass ctx to the database, and store fence with each row.
		_, limited := ctx.Deadline()
		fmt.Println("booking, with a deadline:", limited)
		return nil
	}, grid.MaxWait(5*time.Second), grid.ExpireAfter(3*time.Second))
	fmt.Println(err)
	// Output:
	// booking, with a deadline: true
	// <nil>
}

// Leader election: every instance runs campaign, and one at a time leads.
func ExampleFencedLock_Do_leaderElection() {
	node := startAlone()
	defer node.Close()

	leaders := make(chan string)
	campaign := func(ctx context.Context, instance string) {
		for ctx.Err() == nil {
			err := node.FencedLock("scheduler").Do(ctx, func(ctx context.Context, _ grid.Fence) error {
				leaders <- instance
				<-ctx.Done() // lead until this instance stops or is cut off
				return nil
			})
			if errors.Is(err, grid.ErrClosed) {
				return
			}
		}
	}

	// Cancel a campaign before Close, which waits for Do to return.
	first, stopFirst := context.WithCancel(context.Background())
	second, stopSecond := context.WithCancel(context.Background())
	defer stopSecond()
	go campaign(first, "first")
	fmt.Println(<-leaders, "leads")
	go campaign(second, "second")
	stopFirst()
	fmt.Println(<-leaders, "leads")
	// Output:
	// first leads
	// second leads
}

// One request takes the lock, and a later one, on any member, releases it.
func ExampleFencedLock_Unlock() {
	ctx, node := context.Background(), startAlone()
	defer node.Close()

	lease, err := node.FencedLock("document:9").Lock(ctx, grid.ExpireAfter(10*time.Minute))
	if err != nil {
		log.Print(err)
		return
	}
	token := lease.Fence() // small enough for a cookie or a JSON number

	fmt.Println(node.FencedLock("document:9").Unlock(ctx, token))
	fmt.Println(errors.Is(node.FencedLock("document:9").Unlock(ctx, token), grid.ErrNotHeld))
	// Output:
	// <nil>
	// true
}

func ExampleRWLock_Upgrade() {
	ctx, node := context.Background(), startAlone()
	defer node.Close()
	catalogue := node.RWLock("catalogue")

	read, err := catalogue.RLock(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = read.Unlock(ctx) }() // it matters only if the upgrade fails

	write, err := catalogue.Upgrade(ctx, read)
	if err != nil {
		log.Print(err) // after ErrDeadlock, start again with Lock
		return
	}
	defer func() { _ = write.Unlock(ctx) }()
	fmt.Println(write.Fence() > read.Fence())
	// Output: true
}

// At most two calls to a payment gateway at a time, from all instances together.
func ExampleSemaphore() {
	ctx, node := context.Background(), startAlone()
	defer node.Close()

	for range 3 {
		_, err := node.Semaphore("gateway", 2).TryAcquire(ctx, 1)
		fmt.Println("admitted:", err == nil)
	}
	// Output:
	// admitted: true
	// admitted: true
	// admitted: false
}

// Two coupons, one for each customer.
func ExampleCounter_TakeOnce() {
	ctx, node := context.Background(), startAlone()
	defer node.Close()

	coupons := node.Counter("coupon:spring")
	if _, err := coupons.Init(ctx, 2); err != nil {
		log.Print(err)
		return
	}
	for _, customer := range []string{"ann", "ann", "bob", "cat"} {
		_, err := coupons.TakeOnce(ctx, customer, 1)
		fmt.Println(customer, "is too late:", errors.Is(err, grid.ErrExhausted))
	}
	// Output:
	// ann is too late: false
	// ann is too late: false
	// bob is too late: false
	// cat is too late: true
}
