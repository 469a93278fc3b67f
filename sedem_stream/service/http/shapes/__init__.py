"""The fields of requests and replies. Their names and meanings are those of `sedem.proto`.

A shape validates a request, and describes a request or a reply in the OpenAPI document. So its
docstrings are public, and so is its name if it is a JSON body.

base.py     the base class, and the types of fields that many shapes have
inputs.py   the forms that an input may take
writes.py   the requests that change something
reads.py    the requests that only ask
results.py  the replies
files.py    the requests and replies of uploaded files
"""
