// Filbert runs a member of a grid, and lets operators look inside one.
//
// `filbert serve` is a member. Every other command is a client of any member,
// embedded or not, and never joins. `filbert --help` lists them, and
// docs/cli.md is the manual.
package main
