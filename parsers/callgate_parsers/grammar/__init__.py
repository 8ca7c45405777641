"""A format and some schemas as an xgrammar structural tag. This builds the JSON and never loads xgrammar."""
