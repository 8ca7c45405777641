"""Tool-call formats as data, and the code that interprets them. No I/O, no Ray, no torch.

Each family of models writes calls and reasoning in its own way. A `Format` describes one such way.
From that one description come a streaming parser, which turns the model's output into events, and
a grammar, which makes the model write valid calls. The description itself is derived from the
model's chat template, so a new model needs no code.

A few words are used throughout. Take this output:

    <tool_call>{"name": "get_weather", "arguments": {"city": "Paris"}}</tool_call>

- A *marker* is a fixed text of the format, such as `<tool_call>`.
- A *body* is one call's name and arguments. Here it is the JSON object.
- A *run* is one or more bodies between a start marker and an end marker.
- A call is *marked* if a marker shows that it is meant as a call. Some formats have no such
  marker, and then only the name of a declared tool tells a call from ordinary text.
- *Prose* is the text that is not a call or a marker: the answer, or the reasoning.

Each folder is a layer, and imports only those below it:

    derive/      Finds a format by rendering probe conversations through a chat template.
    formats/     `Format`, the named formats, and the grammar of a whole reply.
    streaming/   The parser.
    bodies/      The kinds of body. Each can be read, written and constrained.
    values/      The notations of argument values: JSON, Python's, Gemma's and raw text.
    grammar/     The building blocks of grammars.
    templates/   Renders chat templates.
    core/        Events, markers, and the cursor over unfinished text.

Read `formats/format.py` first, then `core/cursor.py` and `streaming/parser.py`.
"""
