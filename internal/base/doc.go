// Package base holds what every layer of Filbert shares: identities, limits,
// and the errors that keep their identity between members. It has no state and
// calls no other package of the project.
package base
