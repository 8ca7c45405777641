"""The building blocks of grammars, which make a model write valid calls in its own format.

An engine enforces a grammar by masking the tokens that it does not allow. Grammars here are
xgrammar's *structural tags*, which are JSON trees. This package only builds the JSON, and never
loads xgrammar.

xgrammar can turn a JSON Schema into a grammar by itself, but only for values written in JSON. Many
models write `<parameter=days>3</parameter>` or `f(days=3)`, so Callgate has to walk the schema too.
A grammar is built from the inside out:

1. `rules.py` reduces each tool's schema to a few simple forms.
2. `values/` turns those into the grammar of a value in some notation. `strings.py` supplies
   unquoted strings, and `members.py` arranges an object's required and optional members.
3. The format's body, in `bodies/`, puts the tool's name and its own markers around the values.
4. `formats/reply_grammar.py` joins calls into runs, and adds the reasoning and the answer.

Every step returns the nodes in `elements.py`, so read that first.

A grammar is stricter than the parser. It allows the spelling that the model was trained on, and the
parser must be able to read back whatever it allows.
"""
