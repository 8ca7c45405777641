"""A served model's tool-call format: choosing it, and proving it against the chat template."""
