"""The APIs that clients speak: OpenAI's Chat Completions and Responses, and Anthropic's Messages.

Each API is two pure translations. A body class turns the client's JSON into the neutral request of
`core.request`, and a serializer turns the events of `core.events` into the API's reply.
"""
