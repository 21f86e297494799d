package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/appstate-dev/appstate/client/store"
	"github.com/appstate-dev/appstate/internal/engine"
	"github.com/appstate-dev/appstate/internal/format"
	"github.com/appstate-dev/appstate/internal/liveness"
	"github.com/appstate-dev/appstate/internal/locks"
	"github.com/appstate-dev/appstate/internal/state"
)

// sessionUse is one thing that a session holds, waits for or belongs to, in JSON and YAML.
type sessionUse struct {
	// Name is that of the lock or the group.
	Name string `json:"name"`
	// State is "holding", "recalled", "broken", "waiting", "sharing" or "member".
	State    string `json:"state"`
	Identity string `json:"identity"`
	Session  string `json:"session"`
	// Dead is true if the session has not been renewed within its lease.
	Dead      bool  `json:"dead,omitempty"`
	Slots     int   `json:"slots,omitempty"`
	Partition *int  `json:"partition,omitempty"`
	Token     int64 `json:"token,omitempty"`
	// A member has Value if that is UTF-8, or else BinaryValue.
	Value       string `json:"value,omitempty"`
	BinaryValue []byte `json:"binaryValue,omitempty"`
}

func (a *app) locksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "locks NAME",
		Short: "List the holders of locks, their waiters, and the members of groups",
		Long: `List who holds each lock, slot and partition, who waits, and who is in each group.
One who has not renewed within its lease is marked as dead, until its session is ended.

--break ends the fences of a lock's holders at once. The lock goes to the next
waiter when they have stopped, or their sessions have ended.`,
		Example: `  kubectl appstate locks shop
  kubectl appstate locks shop --break migrate`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeName,
	}
	var broken string
	cmd.Flags().Var(onceFlag{&broken}, "break", "Take this `LOCK` away from all who hold it")
	output := addOutputFlag(cmd, formatJSON, formatYAML)
	return a.bounded(cmd, func(ctx context.Context, args []string) error {
		if cmd.Flags().Changed("break") {
			if output.format != "" {
				return usagef("--break prints nothing, and takes no -o")
			}
			return a.breakLock(ctx, args[0], broken)
		}
		st, err := a.open(ctx, args[0], store.OnlyKeys())
		if err != nil {
			return err
		}
		defer st.Close()
		all := engine.Of(st).Snapshot().Object().Sessions
		dead, err := liveness.Overdue(ctx, engine.Of(st).Server(), all)
		if err != nil {
			a.notef("warning: the dead are not marked: %v", err)
		}
		uses := usesOf(all, dead)
		switch {
		case output.format != "":
			return printDocument(a.Out, output.format, uses)
		case len(uses) == 0:
			a.notef("No locks or members found in appstate %s/%s.", st.Namespace(), st.Name())
			return nil
		}
		rows := [][]string{{"NAME", "STATE", "IDENTITY", "SESSION", "TOKEN", "DETAIL"}}
		for _, use := range uses {
			rows = append(rows, use.row())
		}
		return printTable(a.Out, rows)
	})
}

func (a *app) breakLock(ctx context.Context, name, lock string) error {
	if err := format.CheckName(lock); err != nil {
		return usagef("--break %.80q: %w", lock, err)
	}
	st, handle, err := a.openForWriting(ctx, name, false, store.OnlyKeys())
	if err != nil {
		return err
	}
	defer st.Close()
	var holders []locks.Grant
	err = engine.Of(handle).Apply(ctx, engine.Urgent, func(d *state.Draft) error {
		if holders = d.Sessions.Lock(lock).Holders; len(holders) == 0 {
			return failf(exitNotFound, "no one holds %.260q in appstate %s/%s: `kubectl appstate locks %[3]s` shows the locks", lock, st.Namespace(), name)
		}
		return d.EditSessions(locks.Break(lock))
	})
	if err == nil {
		a.notef("Broke %q, which had %s.", lock, count(len(holders), "holder"))
	}
	return err
}

// usesOf sorts by name, and keeps the order of each queue and group.
func usesOf(all locks.Sessions, dead map[string]bool) []sessionUse {
	uses := []sessionUse{}
	add := func(id string, use sessionUse) {
		use.Session, use.Identity, use.Dead = id, all.Get(id).Identity, dead[id]
		uses = append(uses, use)
	}
	for _, lock := range all.Locks {
		holders := slices.Clone(lock.Holders)
		slices.SortStableFunc(holders, func(a, b locks.Grant) int { return cmp.Compare(a.Partition, b.Partition) })
		for _, grant := range holders {
			use := sessionUse{Name: lock.Name, State: "holding", Slots: lock.Slots, Token: grant.Token}
			if grant.Broken {
				use.State = "broken"
			} else if grant.Recalled {
				use.State = "recalled"
			}
			if lock.Partitioned {
				use.Partition = &grant.Partition
			}
			add(grant.Session, use)
		}
		for _, waiter := range lock.Waiters {
			use := sessionUse{Name: lock.Name, State: "waiting", Slots: lock.Slots}
			if lock.Partitioned {
				use.State = "sharing"
			}
			add(waiter.Session, use)
		}
	}
	for _, member := range all.Members {
		use := sessionUse{Name: member.Group, State: "member", BinaryValue: member.Value}
		if utf8.Valid(member.Value) {
			use.Value, use.BinaryValue = string(member.Value), nil
		}
		add(member.Session, use)
	}
	slices.SortStableFunc(uses, func(a, b sessionUse) int { return cmp.Compare(a.Name, b.Name) })
	return uses
}

func (u sessionUse) row() []string {
	token, detail := "-", "-"
	if u.Token != 0 {
		token = strconv.FormatInt(u.Token, 10)
	}
	switch {
	case u.Partition != nil:
		detail = fmt.Sprintf("partition %d of %d", *u.Partition, u.Slots)
	case u.State == "member":
		detail = preview(append([]byte(u.Value), u.BinaryValue...))
	case u.State != "sharing" && u.Slots > 1:
		detail = count(u.Slots, "slot")
	}
	if u.Dead {
		u.State += " (dead)"
	}
	return []string{u.Name, u.State, u.Identity, u.Session[:8], token, detail}
}
