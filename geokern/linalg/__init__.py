"""Eigensolvers, sparse factors and filters. Nothing here knows what a kernel is."""
