package main

import (
	_ "embed"
	"html/template"
	"strings"
)

//go:embed chart.svg.tmpl
var chartSource string

// The chart has a panel for each row, in two columns. Each has a scale of its own, since the rates differ a thousandfold.
const (
	chartTop    = 64
	panelWidth  = 470
	panelMargin = 48 // for its title, and the gap below it
	barPitch    = 21
	longestBar  = 240
)

type panel struct {
	X, Y  int
	Title string
	Bars  []bar
}

type bar struct {
	Y                  int
	Length             float64
	Name, Rate, Colour string
}

var colours = map[string]string{filbert: "#1a7f5a", redisRueidis: "#c4463a", redisGoRedis: "#e5a39b", etcdPeer: "#5b8fc7"}

func (r *report) saveChart(chosen []row, measured results) error {
	var panels []panel
	top, bottom := chartTop, chartTop
	for _, row := range chosen {
		bars := barsOf(row, measured)
		if bars == nil {
			continue
		}
		column := len(panels) % 2
		if column == 0 {
			top = bottom
		}
		panels = append(panels, panel{column * panelWidth, top, row.title, bars})
		bottom = max(bottom, top+panelMargin+len(bars)*barPitch)
	}
	if panels == nil {
		return nil
	}
	var svg strings.Builder
	err := template.Must(template.New("").Parse(chartSource)).Execute(&svg, struct {
		Width, Height     int
		Hardware, Caution string
		Panels            []panel
	}{2*panelWidth + 20, bottom + 20, hardware(), unequalPromises, panels})
	if err != nil {
		return err
	}
	return r.save(".svg", svg.String())
}

func barsOf(r row, measured results) (bars []bar) {
	highest := 1.0
	for _, v := range r.variants() {
		if f, ok := measured.figures(v, r.load); ok {
			bars = append(bars, bar{len(bars) * barPitch, f.rate, v.String(), count(f.rate), colours[v.system]})
			highest = max(highest, f.rate)
		}
	}
	for i := range bars {
		bars[i].Length *= longestBar / highest
	}
	return bars
}
