"""The peers' models that several jobs share. Each is timed from its arrays to its predictions."""
