"""OpenAI's Responses API, in which a conversation is a list of items and may be stored."""
