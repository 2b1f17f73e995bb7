"""The HTTP code that the server and the proxy share."""
