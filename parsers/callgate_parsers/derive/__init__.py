"""Reading a format off a chat template, by rendering probes through it. No model's name is known here."""
