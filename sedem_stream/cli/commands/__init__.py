"""The subcommands of `sedem`. The table in `cli/group.py` says which module has each."""
