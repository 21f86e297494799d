package projector

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/appstate-dev/appstate/controller/internal/stored"
)

func reported() (*reports, *stored.AppState, time.Time) {
	p, state := &reports{}, &stored.AppState{}
	p.reported(state)
	state.Generation++
	return p, state, time.Now()
}

func TestStatusWaitsForAQuietSecond(t *testing.T) {
	p, state, now := reported()
	assert.Equal(t, time.Second, p.delay(state, false, now))
	assert.Zero(t, p.delay(state, false, now.Add(time.Second)))
}

func TestStatusIsDueEveryTenSecondsUnderConstantWrites(t *testing.T) {
	p, state, start := reported()
	var due []time.Duration
	for elapsed := time.Duration(0); elapsed < 21*time.Second; elapsed += 20 * time.Millisecond {
		state.Generation++
		if p.delay(state, false, start.Add(elapsed)) == 0 {
			p.reported(state)
			due = append(due, elapsed.Round(100*time.Millisecond))
		}
	}
	assert.Equal(t, []time.Duration{9500 * time.Millisecond, 19 * time.Second}, due)
}

func TestStatusIsDueAtOnceForANewSpecOrVerdict(t *testing.T) {
	p, state, now := reported()
	assert.Zero(t, p.delay(state, true, now))
	assert.Zero(t, (&reports{}).delay(state, false, now))
	state.SpecHash++
	assert.Zero(t, p.delay(state, false, now))
}
