"""The adapters, and what is known about each service. The engine finds them by entry point."""
