// Package grid is an in-memory data grid that a Go service embeds. Every
// instance of the service is a member; there is no server.
//
// # Starting
//
// [Start] makes this process a member. The zero [Config] is a grid of one that
// opens no port, for development and tests. With Addr, Join and Secret, the
// instances find each other and share everything below. [Node.Close] hands
// this member's share to the others.
//
//	node, err := grid.Start(ctx, grid.Config{Addr: addr, Join: peers, Secret: secret})
//	if err != nil {
//		return err
//	}
//	defer node.Close()
//
// # Choosing a structure
//
//   - [Map], from [Node.Map] or [MapOf], stays available when the network
//     splits. Entries can expire, and [Map.Listen] and [Map.Consume] report changes.
//   - [FencedLock], [RWLock], [Semaphore] and [Counter] are decided by a
//     majority, so they are never wrong, and wait when there is none. Each
//     grant has a [Fence] with which a database can refuse a holder that is late.
//   - [Holds] join the two: keys that one holder has for a while, across
//     requests and instances, that show in a map and come free by themselves.
//
// # Calls
//
// Handles are cheap to make and safe for concurrent use. Every call ends with
// its context. It waits for this member to join, for a key's owner and for a
// leader; without a deadline it gives up on those after 15 seconds with
// [ErrUnavailable]. A call takes effect at most once, and says
// [ErrUnknownOutcome] when it cannot tell whether it did. Test errors with
// [errors.Is].
//
// Keys and names may have 1 KiB, values 8 MiB and 100 levels, and one call
// 1,000 locks. Past a limit the error is [ErrTooLarge].
//
// # Running in production
//
// Run three or more members. Use [Node.Healthy] for a readiness probe, and call
// [Node.Close] on SIGTERM. [Node.Status] says what is wrong, and package
// gridprom exports [Node.Stats] to Prometheus. The filbert command reaches any
// member on its one port.
//
// # Testing
//
// Package gridtest runs a cluster, with crashes and splits, inside a test.
package grid
