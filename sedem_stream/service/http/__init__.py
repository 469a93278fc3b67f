"""The daemon's jobs as JSON over HTTP, and the console. `docs/http.md` is the manual.

server.py        runs the application on the daemon's event loop
app.py           matches a request to its route, and checks its site and its token
sites.py         keeps other sites' pages out
call.py          one request in progress, whose body `json_body.py` or `form_body.py` parses
routes/          the handlers of `/v1` and `/v2`, declared with `routing.py`
files/           the handlers of uploaded files
shapes/          the fields of requests and replies, from which `openapi.py` makes the document
inputs.py        converts a request's inputs to a batch
replies.py       converts the core's results to JSON, with `thumbnails.py` for photos
idempotency.py   the header `Idempotency-Key`
console/         static files, which use only the public routes
"""
