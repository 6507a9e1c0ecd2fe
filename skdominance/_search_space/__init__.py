"""Search-space dimensions, their genes and the feasible region.

A gene is a variable's encoding in [0, 1]. Snapping maps all genes of one point to a
canonical encoding.

`compute_fingerprint` identifies a `Space` or a dimension by its class name and its
instance attributes, private ones included. Renaming one changes the fingerprint of any
objective function that holds such an object.
"""
