"""Whole formats, and what is made from one.

Read `format.py` first. `presets.py` has the formats that are known by name, and is a good set of
examples. `registry.py` looks names up. `reply_grammar.py` builds the grammar of a reply from a
format, and `describe.py` prints a format as Python.
"""
