"""Converting datasets of tracks: where readers, the choice of scenarios and writers meet."""
