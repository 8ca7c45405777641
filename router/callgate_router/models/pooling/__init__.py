"""Models that embed or score: what their files say, and how their inputs become ids."""
