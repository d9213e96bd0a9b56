// Package display makes users' keys and values safe to show: nothing that it
// returns can move a terminal's cursor, break a table or reorder the text
// around it. It has no state.
package display
