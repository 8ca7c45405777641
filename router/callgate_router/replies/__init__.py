"""A request in flight, and the way from its token ids to events.

`choice_builder` makes a request's choices. A `Reply` runs them on the engine. Each `Choice` passes
its tokens through the detokenizer, the stop strings and the parser.
"""
