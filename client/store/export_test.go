package store

// Queued returns how many transactions wait for their turn.
func (s *Store) Queued() int { return s.engine.Backlog().Transactions }

// Backlog returns how many snapshots, and of what total size, watchers have yet to see.
func (s *Store) Backlog() (snapshots, bytes int) {
	load := s.engine.Backlog()
	return load.Snapshots, load.SnapshotBytes
}

// Retrying reports whether the committer is waiting out a failure.
func (s *Store) Retrying() bool { return s.engine.Backlog().Retrying != nil }
