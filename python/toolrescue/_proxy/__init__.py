"""`toolrescue proxy`: rescue in front of any OpenAI-compatible server."""
