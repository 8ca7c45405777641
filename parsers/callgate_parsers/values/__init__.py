"""The notations in which models write the values of arguments.

Clients want JSON, so each notation is translated into JSON text as it arrives. There are two kinds:

- A *literal* shows its own type, as `3`, `"3"` and `[3]` do. Read `json_literals.py` first.
  `python_literals.py` and `gemma_literals.py` override the parts in which they differ from JSON.
  `strings.py` and `json_strings.py` read their strings. `literal_grammar.py` and
  `quoted_grammar.py` build their grammars.
- A *raw* value is bare text between two markers, and takes its type from the tool's schema. It is
  in `raw.py`.
"""
