"""calopipe-convert: other formats to events, geometries and conditions, and results to other formats."""
