# Table 12 of the GTG paper.
tasks: [tfbind8, {name: tfbind10, rows: 50000}, superconductor, ant, dkitty]
seeds: 8
preset: paper
methods:
  - {name: gtg, grid: {guidance: [inpaint, classifier-free]}}
