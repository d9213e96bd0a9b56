package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// usageError adds the likely remedy to the parser's complaint.
func usageError(err error, args []string) error {
	remedy := "See `filbert --help`, or `filbert COMMAND --help`"
	switch text := err.Error(); {
	case strings.HasPrefix(text, "unexpected argument") && slices.ContainsFunc(args, endsInComma):
		remedy = "Write a list without spaces, or put it in quotes"
	case strings.HasPrefix(text, "unknown flag") && !strings.HasPrefix(text, "unknown flag --"):
		remedy = "Put -- before an argument that starts with -, and before a command to run"
	}
	return exitError{exitUsage, fmt.Errorf("%w\n%s", err, remedy)}
}

func endsInComma(arg string) bool { return strings.HasSuffix(arg, ",") }

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration; write one like 500ms, 90s, 5m or 24h", text)
	}
	return d, nil
}

func decodeDuration(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("duration")
	if err != nil {
		return err
	}
	d, err := parseDuration(token.String())
	target.SetInt(int64(d))
	return err
}
