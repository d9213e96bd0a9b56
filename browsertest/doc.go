// Package browsertest tests the dashboard of `filbert ui` and the box office
// example in headless Chromium, against real processes. It is a module of its
// own, so that applications inherit no browser library.
//
//	go test .                                       # needs chromium or Chrome
//	go test . -screenshots /tmp/shots -warm-up 30s  # also saves what it saw
package browsertest
