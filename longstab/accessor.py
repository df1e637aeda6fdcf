"""`.longstab` on results and on pandas frames."""
