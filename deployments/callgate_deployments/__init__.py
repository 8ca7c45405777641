"""Everything that runs on Ray: the Serve application, its engines, and the path of tokens between them."""
