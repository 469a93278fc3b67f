"""Publishing a writer's snapshots, and serving them from a replica."""
