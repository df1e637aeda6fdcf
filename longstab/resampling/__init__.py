"""The bootstrap and the other draws of subjects, their random streams, and running them on threads."""
