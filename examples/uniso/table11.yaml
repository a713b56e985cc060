# UniSO's Table 11: an MLP against two in-context regressors.
tasks: [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
preset: paper
methods:
  - name: uniso-n
    label: UniSO-N + {head}
    set: {searcher: ea}
    grid: {head: [mlp, tnp-ucb, tnp-ed]}
