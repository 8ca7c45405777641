"""Files of requests in OpenAI's batch format, and files of their results."""
