"""A served model's format: choosing it, proving it against the template, and enforcing it."""
