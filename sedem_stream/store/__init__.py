"""What a model keeps on disk: its log and history, its checkpoints, and its waiting inputs.

Start with `model_folder.py`, which lists a model's files, and `recovery.py`, which loads a model
from them. These terms have one meaning throughout `store` and `runtime`:

write           One request that changes a model. In a history, each write has a number.
change          One entry of the log (`changes.py`). A write makes any number of changes.
position        The number of a change in the log.
history         The part of the log from which the model can be learned again (`history/`).
waiting input   An input that was predicted with an id, and waits for its label (`waiting.py`).
producer        A client that numbers its writes, so that a resent one is applied only once.
"""
