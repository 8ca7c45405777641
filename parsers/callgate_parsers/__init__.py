"""Tool-call formats as data, and the code that interprets them. No I/O, no Ray, no torch."""
