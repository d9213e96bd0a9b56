// Package dashboard is the web page of `filbert ui`, and the two read-only
// calls that feed it. The page polls, and works out rates itself, so the server
// keeps no state but its admin.Client.
package dashboard
