// Package membership decides who is in the grid.
//
// Join's addresses and memberlist's gossip only say who exists. Whether a
// member is live is told by the call link to it, which is quicker and holds
// both ways. Over those links members exchange cards: their age, whom they
// reach, and the founding list that they back.
//
// Membership's mutex guards the contacts and this member's card. One goroutine
// turns them into the immutable View that the engines read; each contact has a
// goroutine that keeps its link up.
package membership
