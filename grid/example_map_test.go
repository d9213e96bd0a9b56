package grid_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/filbertgrid/filbert/grid"
)

// A cache: however many members miss at once, the database is asked once.
func ExampleMap_GetOrLoad() {
	ctx := context.Background()
	node, err := grid.Start(ctx, grid.Config{Maps: map[string]grid.MapConfig{"users": {MaxEntries: 100_000}}})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	type User struct{ Name string }
	users := grid.MapOf[User](node, "users")
	show := func(id string) {
		fmt.Println(users.GetOrLoad(ctx, id, time.Minute, func(context.Context) (User, error) {
			fmt.Println("asking the database for", id)
			return User{Name: "Alice"}, nil
		}))
	}
	show("7")
	show("7")

	// After changing the row, remove the entry. That also overrules a load under way.
	if _, err := users.Remove(ctx, "7"); err != nil {
		log.Print(err)
	}
	show("7")
	// Output:
	// asking the database for 7
	// {Alice} <nil>
	// {Alice} <nil>
	// asking the database for 7
	// {Alice} <nil>
}

// A rate limiter: two requests a minute for each client, over all members.
func ExampleMap_Incr() {
	ctx := context.Background()
	node, err := grid.Start(ctx, grid.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	requests := grid.MapOf[int64](node, "requests")
	for _, client := range []string{"alice", "alice", "bob", "alice"} {
		n, err := requests.Incr(ctx, client, 1, grid.TTLIfNew(time.Minute))
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(client, "allowed:", n <= 2)
	}
	// Output:
	// alice allowed: true
	// alice allowed: true
	// bob allowed: true
	// alice allowed: false
}

func ExampleMap_Update() {
	ctx := context.Background()
	node, err := grid.Start(ctx, grid.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	carts := grid.MapOf[[]string](node, "carts")
	for _, item := range []string{"tea", "cake"} {
		fmt.Println(carts.Update(ctx, "alice", func(cart []string, _ bool) ([]string, error) {
			return append(cart, item), nil
		}))
	}
	// Output:
	// [tea] <nil>
	// [tea cake] <nil>
}

// Two editors start from the same version, and the second is told so.
func ExampleIfVersion() {
	ctx := context.Background()
	node, err := grid.Start(ctx, grid.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	pages := grid.MapOf[string](node, "pages")
	seen, err := pages.Entry(ctx, "home")
	if err != nil && !errors.Is(err, grid.ErrNotFound) {
		log.Print(err)
		return
	}
	for _, text := range []string{"Hello", "Welcome"} {
		err := pages.Put(ctx, "home", text, grid.IfVersion(seen.Version))
		fmt.Println(text, "conflicts:", errors.Is(err, grid.ErrConflict))
	}
	// Output:
	// Hello conflicts: false
	// Welcome conflicts: true
}
