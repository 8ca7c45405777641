"""From a neutral request to token ids."""
