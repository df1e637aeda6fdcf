"""Compiled code. No other folder knows of lanes, packed offsets or scratch space."""
