"""Processes, locks, paths and memory: all that differs between operating systems."""
