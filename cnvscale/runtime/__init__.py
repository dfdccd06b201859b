"""Run shards on threads or as Ray tasks. No other package imports Ray."""
