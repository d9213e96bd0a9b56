// Package transport carries all of a member's traffic over one port: sealed
// UDP packets for gossip, and TCP connections whose handshake selects calls
// (Raft's among them), bulk copies, gossip or an operator's client.
//
// Two members share one call link, which the lower ID dials. Each link has a
// reader goroutine, on which handlers and completions run, and a writer
// goroutine, which sends all that has queued in one write, at the end of a turn:
// when readers and the callers that they woke have no more to add. On a calm link a
// sender writes its frame itself, if the system takes it at once. A link's mutex
// guards its queue and its open calls, and is never held across I/O that waits.
//
// The package does not decide whom to connect to: membership does.
package transport
