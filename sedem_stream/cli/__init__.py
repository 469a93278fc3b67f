"""The `sedem` command. None of its modules imports torch until a command that needs torch runs.

group.py            the table of commands, which says where each one is
commands/           the commands
options/            the options that several commands share
output/             rows, scorecards and notes for a terminal
demos/              the three forms of `sedem demo`
evaluation/         the figures of `sedem evaluate`
answers.py          asks a model about a file, for `predict` and `evaluate`
missing_columns.py  finds the model's columns for which a file has no value
llm.py              a language model as a teacher
"""

import os

from sedem_stream.cli.group import main

__all__ = ["main"]

# gRPC's own log repeats, less clearly, what the commands report. gRPC reads this variable when it
# is imported, which first happens when a command is loaded.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
