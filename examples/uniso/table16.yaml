# UniSO's Table 16: loss balancing.
tasks: [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
preset: paper
methods:
  - name: uniso-t
    set: {searcher: ea}
    grid: {balance: [true, false]}
