"""Our own method: a panel of unlike models, and a search that ends in a varied portfolio."""
