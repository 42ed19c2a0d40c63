FilteredSum = None
