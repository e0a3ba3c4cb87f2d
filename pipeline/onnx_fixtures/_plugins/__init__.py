"""The plugin system: what plugins declare, and how it is loaded and ordered."""
