"""From labelled flows to the complex: passes between basins, merging, cells and boundaries."""
