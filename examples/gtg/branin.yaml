# Table 6 of the GTG paper. With no filtering, four trajectories give the 128 designs.
tasks: [branin]
seeds: 3
preset: paper
methods:
  - {name: gtg, set: {filtering: false}}
  - bonet
  - pgs
