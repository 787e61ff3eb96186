"""Pictures of events, geometries, spectra and resolutions."""
