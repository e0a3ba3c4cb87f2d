"""From TOML to typed tables, and the plugins that give those tables their meaning."""
