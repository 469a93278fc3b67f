"""The handlers of the routes. Each converts a request for the core, and the core's result back."""
