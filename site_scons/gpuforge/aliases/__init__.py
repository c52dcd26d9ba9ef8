"""The modules, functions and classes of release 68a1bd4 that have moved or changed.

Nothing imports this package. gpuforge/__init__.py asks its loader for any module that is not found.
An old module is made of the names of today's modules, under their old spellings, and of adapters.
"""
