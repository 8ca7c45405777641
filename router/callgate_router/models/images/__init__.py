"""Images in prompts.

`vision.py` finds out whether a model sees images, and how its prompts show one. For a request,
`placement.py` puts a mark or a note where each image is, `sources.py` gets their bytes, and
`prompts.py` replaces the placeholders in the prompt with the tokens that an engine reports.
"""
