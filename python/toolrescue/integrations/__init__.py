"""toolrescue inside other servers. vLLM and SGLang find their plug-ins by entry point."""
