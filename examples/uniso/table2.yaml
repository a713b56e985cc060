# UniSO's Table 2: one model for nine tasks, against an expert for each.
tasks: [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
preset: paper
methods:
  - {name: bn-expert, label: BN + BO}
  - {name: bn-expert, label: BN + Grad, set: {searcher: gradient}}
  - {name: uniso-t, label: UniSO-T Vanilla, set: &vanilla {contrastive: false, lipschitz: false}}
  - {name: uniso-t, label: UniSO-T Improved}
  - {name: uniso-n, label: UniSO-N Vanilla, set: *vanilla}
  - {name: uniso-n, label: UniSO-N Improved}
