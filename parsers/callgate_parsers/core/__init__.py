"""What every layer shares: events, markers, schemas and the reading of unfinished text.

Read `cursor.py` first, since all parsing code is written in the style that it explains. Parsing
code takes text from a cursor and gives it to the writers in `writers.py`, which make the events in
`events.py`.
"""
