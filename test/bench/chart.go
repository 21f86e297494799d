package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
)

var chartDir = flag.String("charts", "", "draw the charts as SVG files in this `directory`")

// A chart has two logarithmic axes.
type chart struct {
	file, title string
	x, y        axis
	lines       []line
}

// An axis runs from one power of ten to another.
type axis struct {
	from, to float64
	unit     string
}

// place returns how far along the axis a value is, from 0 to 1.
func (a axis) place(value float64) float64 { return math.Log(value/a.from) / math.Log(a.to/a.from) }

type line struct {
	name, color string
	points      [][2]float64
}

const ourColor, otherColor, configMapColor = "#2166ac", "#b35806", "#666"

func (c chart) draw() error {
	if *chartDir == "" {
		return nil
	}
	x := func(value float64) float64 { return 70 + 480*c.x.place(value) }
	y := func(value float64) float64 { return 300 - 270*c.y.place(value) }
	var svg strings.Builder
	draw := func(layout string, values ...any) { fmt.Fprintf(&svg, layout+"\n", values...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 350" font-family="sans-serif" font-size="13" fill="#333">`)
	draw(`<rect width="680" height="350" fill="white"/><text x="70" y="18" font-weight="bold">%s</text>`, c.title)
	for value := c.y.from; value <= c.y.to; value *= 10 {
		draw(`<path d="M70 %.0[1]fH550" stroke="#ddd"/><text x="62" y="%.0[1]f" dy="4" text-anchor="end">%[2]g%[3]s</text>`, y(value), value, c.y.unit)
	}
	for value := c.x.from; value <= c.x.to; value *= 10 {
		draw(`<text x="%.0f" y="320" text-anchor="middle">%.0f</text>`, x(value), value)
	}
	draw(`<text x="310" y="342" text-anchor="middle">%s</text>`, c.x.unit)
	for i, line := range c.lines {
		var points []string
		for _, point := range line.points {
			points = append(points, fmt.Sprintf("%.0f,%.0f", x(point[0]), y(point[1])))
		}
		draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), line.color)
		draw(`<text x="565" y="%d" fill="%s">%s</text>`, 60+20*i, line.color, line.name)
	}
	draw(`</svg>`)
	return os.WriteFile(filepath.Join(*chartDir, c.file), []byte(svg.String()), 0o644)
}

// drawWriteCost draws the mean time of a write for each way and size.
func drawWriteCost(all []*series) error {
	c := chart{file: "write-cost.svg", title: "The time of one write", x: axis{10, 100000, "keys of 100 bytes"}, y: axis{1, 1000, " ms"}}
	for _, l := range []line{{name: wayPlain, color: otherColor}, {name: wayConfigMap, color: configMapColor}, {name: wayPacked, color: ourColor}} {
		for _, one := range all {
			if one.way == l.name {
				l.points = append(l.points, [2]float64{float64(one.keys), 1000 / one.rate()})
			}
		}
		c.lines = append(c.lines, l)
	}
	return c.draw()
}
