"""`toolrescue eval`. It judges with Python's `jsonschema`, and never with the parser that is on trial."""
