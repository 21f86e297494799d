package doctor

import (
	"context"
	"fmt"

	"github.com/appstate-dev/appstate/internal/kube"
	"github.com/appstate-dev/appstate/internal/liveness"
	"github.com/appstate-dev/appstate/internal/locks"
)

func (s *subject) checkSessions(ctx context.Context) error {
	if s.state.Extensions == nil {
		return nil
	}
	all, err := locks.Parse(s.state.Extensions.Sessions)
	if err != nil {
		return nil //nolint:nilerr // checkPacked has reported it
	}
	server, err := kube.New(s.config, kube.AppStates, s.namespace, s.name)
	if err != nil {
		return err
	}
	overdue, err := liveness.Overdue(ctx, server, all)
	if err != nil {
		return fmt.Errorf("read the sessions' heartbeats: %w", err)
	}
	if dead := len(overdue); dead > 0 {
		s.report(Warning, fmt.Sprintf("%d of its %d sessions are dead, and keep their locks and keys", dead, len(all.Open)),
			fmt.Sprintf("the next replica that starts ends them, and so does `kubectl appstate lock -n %s %s clear -- sleep 30`", s.namespace, s.name))
	} else if len(all.Open) > locks.MaxSessions*8/10 {
		s.report(Warning, fmt.Sprintf("it has %d sessions, and the limit is %d", len(all.Open), locks.MaxSessions),
			"open one session for each process, and destroy the Consul sessions that have no TTL and no client")
	}
	return nil
}
