"""Uploaded files, read by the readers of `sedem learn`. None is kept past its request.

routes.py       the routes, and the lines of progress that they reply with
reading.py      a request's files as a source, and a preview of how they are read
jobs.py         learning and predicting, which run on a thread
core_model.py   a model of this daemon, as that thread calls it
"""
