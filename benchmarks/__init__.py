"""geokern and its peers, timed side by side."""
