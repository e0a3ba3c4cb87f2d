"""The tree on disk: finding cases, their locks, what changed, and publishing."""
