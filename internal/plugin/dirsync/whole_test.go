//go:build linux

package dirsync

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func generation(n int) string { return strings.Repeat(fmt.Sprintf("%07d\n", n), 600) }

func isGeneration(content string) bool {
	return len(content) == len(generation(0)) && content == strings.Repeat(content[:8], 600)
}

func TestATightReaderSeesOnlyWholeFiles(t *testing.T) {
	w := newWorld(t, contents{"f": generation(0)})
	p := w.pod().start()

	var (
		reader sync.WaitGroup
		done   atomic.Bool
		seen   = map[string]bool{}
	)
	reader.Go(func() {
		for !done.Load() {
			content, err := os.ReadFile(p.path("f"))
			if !assert.NoError(t, err) || !assert.True(t, isGeneration(string(content)), "read %d bytes", len(content)) {
				return
			}
			seen[string(content[:8])] = true
		}
	})
	defer reader.Wait()
	defer done.Store(true)
	for n := 1; n <= 1000; n++ {
		w.set(contents{"f": generation(n)})
		if n%50 == 0 {
			p.awaitFiles(contents{"f": generation(n)})
		}
	}
	done.Store(true)
	reader.Wait()
	assert.Greater(t, len(seen), 1)
	require.NoError(t, p.stop())
	assert.Zero(t, p.link.Count(writes))
}

func TestAHalfWrittenFileIsNotPublished(t *testing.T) {
	for title, begin := range map[string]func(*pod) (*os.File, string){
		"rewritten": func(p *pod) (*os.File, string) { return p.start().open("f", os.O_TRUNC), "f" },
		"new":       func(p *pod) (*os.File, string) { return p.start().open("g", os.O_CREATE), "g" },
		"in a new directory": func(p *pod) (*os.File, string) {
			require.NoError(p.t, os.MkdirAll(p.start().path("a/b/c"), 0o777))
			return p.open("a/b/c/g", os.O_CREATE), "a/b/c/g"
		},
		"renamed while open": func(p *pod) (*os.File, string) {
			defer p.rename("f.tmp", "f")
			return p.start().open("f.tmp", os.O_CREATE), "f"
		},
		"opened before the sync started": func(p *pod) (*os.File, string) {
			require.NoError(p.t, p.once())
			defer p.start()
			return p.open("f", os.O_TRUNC), "f"
		},
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorld(t, contents{"f": "old"})
			history, p := w.history(), w.pod()
			p.options.timing.writerTimeout = 1500 * time.Millisecond
			file, path := begin(p)
			writeTo(t, file, "first half, ")
			p.awaitLog(`path=` + path + ` err="the file is open for writing`)
			assert.Empty(t, history())

			writeTo(t, file, "second half")
			require.NoError(t, file.Close())
			p.awaitLog("Published")
			assert.Regexp(t, `^\[(Created|Updated) `+path+`=first half, second half\]$`, fmt.Sprint(history()))
		})
	}
}

func TestAFileRewrittenWithoutPauseIsPublishedOnlyWhole(t *testing.T) {
	w := newWorld(t, contents{"f": generation(0)})
	history, p := w.history(), w.pod()
	p.options.timing.edit = time.Nanosecond
	p.start()
	save := func(n int) {
		// A child that another test forks would inherit the file, and close it in the middle of the next save.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		file := p.open("f", os.O_TRUNC)
		writeTo(t, file, generation(n)[:100])
		time.Sleep(time.Duration(n%3) * time.Millisecond) // The pauses only vary the race.
		writeTo(t, file, generation(n)[100:])
		require.NoError(t, file.Close())
	}
	for n := 1; n <= 300; n++ {
		save(n)
		time.Sleep(time.Duration(n%7) * time.Millisecond)
	}
	p.awaitBoth(contents{"f": generation(300)})
	for _, event := range history() {
		require.True(t, isGeneration(strings.TrimPrefix(event, "Updated f=")), "%.40q, %d bytes", event, len(event))
	}
}

func TestAChangeThatNoCloseFollowsIsPublished(t *testing.T) {
	p := newWorld(t, contents{"f": "long"}).pod().start()
	require.NoError(t, os.Truncate(p.path("f"), 2))
	p.awaitKeys(contents{"f": "lo"})
	require.NoError(t, os.Link(p.path("f"), p.path("g")))
	p.awaitKeys(contents{"f": "lo", "g": "lo"})
}

func TestEveryWayToSaveIsOneUpdate(t *testing.T) {
	// Each script stops at "pause" until the sync has looked at the directory.
	for title, script := range map[string]string{
		"in place":             `printf new > f`,
		"sed":                  `sed -i s/old/new/ f`,
		"vim":                  `: > .f.swp; : > 4913; pause; rm 4913; mv f f~; pause; printf new > f; rm f~; pause`,
		"emacs":                `ln -s me@host .#f; printf ne > '#f#'; pause; mv f f~; printf new > f; rm .#f`,
		"JetBrains":            `printf new > f___jb_tmp___; pause; mv f f___jb_old___; pause; mv f___jb_tmp___ f; rm f___jb_old___`,
		"GNOME":                `printf new > .goutputstream-AB12CD; pause; mv .goutputstream-AB12CD f`,
		"mktemp and rename":    `t=$(mktemp tmp.XXXXXXXXXX); printf new > $t; pause; mv $t f`,
		"any name and rename":  `printf new > next; pause; mv next f`,
		"delete and create":    `rm f; pause; printf new > f`,
		"a backup and a write": `mv f f.bak; pause; printf new > f; rm f.bak`,
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorld(t, contents{"f": "old", "tick": "0"})
			history, p := w.history(), w.pod()
			p.options.timing.create, p.options.timing.temporary, p.options.timing.remove = time.Hour, time.Hour, time.Hour
			p.start()

			const pause = `n=0; pause() { n=$((n+1)); echo $n > tick; until grep -qs $(echo $n | sha256sum | cut -c-64) .appstate/state.json; do sleep 0.02; done; }; `
			shell := exec.CommandContext(t.Context(), "timeout", "60", "sh", "-ec", pause+script)
			shell.Dir = p.dir
			output, err := shell.CombinedOutput()
			require.NoError(t, err, "%s", output)
			p.awaitLog("Published path=f ")
			require.NoError(t, p.stop())

			var events []string
			for _, event := range history() {
				if !strings.HasPrefix(event, "Updated tick=") {
					events = append(events, event)
				}
			}
			assert.Equal(t, []string{"Updated f=new"}, events)
		})
	}
}

func TestAKeyWithAScratchNameIsSyncedLikeAnyOther(t *testing.T) {
	p := newWorld(t, contents{"a.tmp": "1"}).pod().start()
	p.write("a.tmp", "2")
	p.write("b.tmp", "scratch")
	p.write("sediments", "only looks like one of sed's")
	require.NoError(t, p.stop())
	assert.Equal(t, contents{"a.tmp": "2", "sediments": "only looks like one of sed's"}, p.keys(t, ""))
}
