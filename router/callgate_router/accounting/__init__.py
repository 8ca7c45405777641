"""What is recorded about a request: metrics, usage records, traces and logs."""
