"""Selective prediction in front of a teacher, such as a large language model.

The model answers the queries that it is sure of, and defers the rest. It also *audits* a few of its
sure answers, by deferring them too.

- `track_record` keeps the recent queries and the teacher's labels, and derives the threshold.
- `curve` estimates how likely the teacher is to agree with an answer.
- `margins` applies the threshold to a prediction.
- `report` and `query_scorecard` give the figures for Status.
"""
