"""What all compiled code shares: SIMD numbers, the map from coordinates to parameters, and the losses."""
