apply_filter = None
