"""Where and when the processors run: clusters, queues, GPU workers and groups of chunks."""
