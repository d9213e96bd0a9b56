package grid_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

// A live view: a local copy of a map that follows every change.
func ExampleMap_Listen() {
	ctx := context.Background()
	node, err := grid.Start(ctx, grid.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	prices := grid.MapOf[int](node, "prices")
	if err := prices.Put(ctx, "tea", 3); err != nil {
		log.Print(err)
		return
	}

	view, changes := map[string]int{}, make(chan string)
	sub, err := prices.Listen(ctx, func(e grid.Event[int]) {
		switch {
		case e.Kind == grid.Gap:
			clear(view) // the current entries follow
		case e.Exists:
			view[e.Key] = e.Value
		default:
			delete(view, e.Key)
		}
		changes <- fmt.Sprint(e.Kind, " ", e.Key, ": ", view)
	}, grid.Existing())
	if err != nil {
		log.Print(err)
		return
	}
	defer sub.Close()
	fmt.Println(<-changes)

	if err := prices.Put(ctx, "cake", 5); err != nil {
		log.Print(err)
		return
	}
	fmt.Println(<-changes)
	if err := prices.SetTTL(ctx, "tea", 10*time.Millisecond); err != nil {
		log.Print(err)
		return
	}
	fmt.Println(<-changes)
	fmt.Println(<-changes)
	// Output:
	// Added tea: map[tea:3]
	// Added cake: map[cake:5 tea:3]
	// Updated tea: map[cake:5 tea:3]
	// Expired tea: map[cake:5]
}

// One reminder for each abandoned cart, however many members run this code.
func ExampleMap_Consume() {
	ctx := context.Background()
	node, err := grid.Start(ctx, grid.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	carts := grid.MapOf[[]string](node, "carts")

	mailIsUp, sent := false, make(chan string)
	sub, err := carts.Consume(ctx, "reminders", func(_ context.Context, e grid.Event[[]string]) error {
		if e.Kind == grid.Gap {
			return nil // some reminders are missed, which this job can bear
		}
		if !mailIsUp {
			mailIsUp = true
			return errors.New("the mail server is down") // the event comes again
		}
		sent <- fmt.Sprint(e.Key, " left ", e.Old)
		return nil
	}, grid.Kinds(grid.Expired))
	if err != nil {
		log.Print(err)
		return
	}
	defer sub.Close()

	if err := carts.PutTTL(ctx, "alice", []string{"tea", "cake"}, 10*time.Millisecond); err != nil {
		log.Print(err)
		return
	}
	fmt.Println(<-sent)
	// Output: alice left [tea cake]
}
