"""From token ids to events."""
