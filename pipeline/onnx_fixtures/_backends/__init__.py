"""Opening a session on a model, in this process or in an isolated one."""
