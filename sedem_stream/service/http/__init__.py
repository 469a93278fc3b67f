"""The core's jobs as JSON over HTTP, and the console. `docs/http.md` is the manual."""
