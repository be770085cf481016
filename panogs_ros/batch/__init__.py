"""`panogs batch`: maps many recordings, each in one Ray task."""
