// Package check judges histories. Each check asks for what a numbered promise
// says, and only while that promise applies. They read no clock but
// Porcupine's, and call no member.
package check
