package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/filbertgrid/filbert/cmd/filbert/internal/display"
	"github.com/filbertgrid/filbert/internal/admin"
	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/codec"
)

type entryArgs struct {
	Map admin.Text `arg:"" help:"The map's name."`
	Key admin.Text `arg:"" help:"The entry's key."`
}

type entryJSON struct {
	Key     any          `json:"key"`
	Value   any          `json:"value"`
	Version base.Version `json:"version,string"` // too large for a JavaScript number
	Expires time.Time    `json:"expires,omitzero"`
	Fence   base.Fence   `json:"fence,omitzero"`
}

func entryForScripts(e admin.Entry) entryJSON {
	return entryJSON{display.Plain(string(e.Key)), display.Plain(e.Value.Any), e.Version, e.Expires, e.Fence}
}

type getCmd struct {
	entryArgs
	Raw bool `help:"Write a string or bytes exactly, with no escapes and no newline."`
}

func (c getCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	ctx, cancel := g.patient(ctx)
	defer cancel()
	entry, err := client.Get(ctx, admin.Key(c.entryArgs))
	switch {
	case errors.Is(err, base.ErrNotFound):
		return exitError{exitNo, err}
	case err != nil:
		return err
	case !c.Raw:
		return g.print(entryForScripts(entry), display.Value(entry.Value.Any)+"\n")
	}
	switch v := entry.Value.Any.(type) {
	case string:
		return printText(v)
	case []byte:
		return printText(string(v))
	}
	return errors.New("the value is neither a string nor bytes; leave out --raw")
}

type putCmd struct {
	entryArgs
	Value string         `arg:"" help:"The value, or - to read it from standard input."`
	Type  string         `enum:"string,json,bytes" default:"string" help:"What the value is: string, json (for numbers, lists and objects) or bytes."`
	TTL   *time.Duration `placeholder:"DURATION" help:"Remove the entry after this long, as in 90s or 1h."`
}

func (c putCmd) Validate() error {
	if c.TTL != nil && *c.TTL <= 0 {
		return errors.New("--ttl must be above zero; leave it out for the map's default")
	}
	return nil
}

func (c putCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	value, err := c.value()
	if err != nil {
		return err
	}
	write := admin.Write{Key: admin.Key(c.entryArgs), Value: admin.Value{Any: value}}
	if c.TTL != nil {
		write.TTL = *c.TTL
	}
	ctx, cancel := g.patient(ctx)
	defer cancel()
	return client.Put(ctx, write)
}

func (c putCmd) value() (value any, err error) {
	content := []byte(c.Value)
	if c.Value == "-" {
		if content, err = readAtMost(os.Stdin, base.MaxValueBytes); err != nil {
			return nil, fmt.Errorf("reading the value: %w", err)
		}
	}
	switch c.Type {
	case "json":
		return codec.Decode[any](codec.JSON{}, content)
	case "bytes":
		return content, nil
	}
	return string(content), nil
}

type removeCmd struct{ entryArgs }

func (c removeCmd) Run(ctx context.Context, g *globals, client *admin.Client) error {
	ctx, cancel := g.patient(ctx)
	defer cancel()
	removed, err := client.Remove(ctx, admin.Key(c.entryArgs))
	if err == nil && !removed {
		return exitError{exitNo, fmt.Errorf("map %q has no key %q", c.Map, c.Key)}
	}
	return err
}
