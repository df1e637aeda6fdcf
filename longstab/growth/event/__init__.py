"""A time to an event, such as death or dropout, fitted jointly with the trajectories."""
