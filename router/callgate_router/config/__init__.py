"""The one configuration, whether it comes from flags, a file or a Serve application's arguments."""
