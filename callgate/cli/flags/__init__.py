"""These modules define the flags that the commands share, and turn them into a configuration."""
