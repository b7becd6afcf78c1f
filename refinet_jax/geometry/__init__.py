"""Pure geometry, safe under jit and vmap. Metres; x right, y down, z forward."""
