"""A published project: what it needs, and the packages, extensions and links that it gets."""
