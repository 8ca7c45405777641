"""What is recorded about a request: metrics, usage records, captures, traces and logs."""
