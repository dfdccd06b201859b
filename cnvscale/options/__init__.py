"""The pydantic models that declare each command's options: the source of the flags, the Python API and the docs.

A field's docstring is its help text. The docstring of a command's model is its summary, and that of a shared base
class is the title of its group of options.
"""
