"""Suite files, and running their entries here or on a cluster."""
