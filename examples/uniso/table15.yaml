# UniSO's Table 15: each regulariser.
tasks: [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
preset: paper
methods:
  - name: uniso-t
    set: {searcher: ea}
    grid: {contrastive: [true, false], lipschitz: [true, false]}
