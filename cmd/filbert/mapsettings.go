package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/filbertgrid/filbert/grid"
)

// mapSettings is --map, as in "sessions,ttl=30m,max-entries=1000; orders,codec=json".
type mapSettings map[string]grid.MapConfig

// UnmarshalText adds to the settings, so that the flag can be repeated.
func (m *mapSettings) UnmarshalText(text []byte) error {
	if *m == nil {
		*m = mapSettings{}
	}
	for oneMap := range strings.SplitSeq(string(text), ";") {
		if strings.TrimSpace(oneMap) == "" {
			continue
		}
		name, settings, found := strings.Cut(oneMap, ",")
		if !found {
			return fmt.Errorf("%q needs a map's name and then its settings, as in sessions,ttl=30m", oneMap)
		}
		name = strings.TrimSpace(name)
		config := (*m)[name]
		for setting := range strings.SplitSeq(settings, ",") {
			key, value, _ := strings.Cut(setting, "=")
			if err := applySetting(&config, strings.TrimSpace(key), strings.TrimSpace(value)); err != nil {
				return fmt.Errorf("map %q: %w", name, err)
			}
		}
		(*m)[name] = config
	}
	return nil
}

func applySetting(config *grid.MapConfig, key, value string) (err error) {
	switch key {
	case "ttl":
		config.TTL, err = parseDuration(value)
	case "max-idle":
		config.MaxIdle, err = parseDuration(value)
	case "max-entries":
		config.MaxEntries, err = strconv.Atoi(value)
	case "min-members":
		config.MinMembers, err = strconv.Atoi(value)
	case "codec":
		if config.Codec = map[string]grid.Codec{"json": grid.JSON(), "msgpack": grid.MessagePack()}[value]; config.Codec == nil {
			err = errors.New("the codecs are json and msgpack")
		}
	default:
		err = errors.New("the settings are ttl, max-idle, max-entries, min-members and codec, as in sessions,ttl=30m")
	}
	if err != nil {
		return fmt.Errorf("setting %q: %w", key, err)
	}
	return nil
}
