package projector

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRareWritesHaveARateButStatusCallsThemQuiet(t *testing.T) {
	var m rateMeter
	start := time.Now()
	m.add(2, 30<<10, start)
	assert.InDelta(t, 2048, m.read(start).bytesPerSecond, 0.1)
	assert.Empty(t, m.read(start).String())

	m.add(1, 30<<10, start.Add(10*time.Second))
	rate := m.read(start.Add(10 * time.Second))
	assert.Equal(t, "3Ki", rate.String())
	assert.Equal(t, 20*time.Second, rate.quietIn)
	assert.Empty(t, m.read(start.Add(30*time.Second)).String())
	assert.Zero(t, m.read(start.Add(40*time.Second)).bytesPerSecond)
}

func TestRateAloneWritesStatusOnlyForNewWritesOrQuiet(t *testing.T) {
	now := time.Now()
	p := &reports{writtenAt: now, rateTotal: 5}
	report := func(shown string, rate writeRate, after time.Duration) string {
		text, _ := p.rateToReport(shown, rate, false, now.Add(after))
		return text
	}
	busy := writeRate{bytesPerSecond: 100, total: 5, quietIn: time.Second}
	assert.Equal(t, "900", report("900", busy, time.Minute), "it has only decayed")
	assert.Empty(t, report("", busy, time.Minute), "the CRD pruned it")
	assert.Empty(t, report("900", writeRate{total: 5}, time.Minute), "quiet")
	busy.total++
	assert.Equal(t, "900", report("900", busy, time.Second), "too soon")
	assert.Equal(t, "100", report("900", busy, statusMaxLag))
}
