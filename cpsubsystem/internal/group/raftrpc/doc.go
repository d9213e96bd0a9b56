// Package raftrpc carries Raft's messages over the members' call link, where
// they share a write with the commands and answers around them.
//
// Raft's own messages name neither their group nor their target. These name
// both, so a message never reaches a copy that it was not meant for.
//
// A member has one Port for its life, and an Endpoint for each run of Raft.
// Requests are decoded on the link's reader, and answered by one goroutine of
// the Endpoint.
package raftrpc
