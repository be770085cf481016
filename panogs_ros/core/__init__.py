"""What every stage shares: frames, cameras, trajectories, geometry, devices and the statistics of a run."""
