# UniSO's Table 1: vanilla models, each trained on one task.
# A multi-task method trains on the sweep's tasks, so run this once for each with --task, and merge the folders.
tasks: [tfbind8]
preset: paper
methods:
  - {name: bn-expert, label: BN + BO}
  - {name: bn-expert, label: BN + Grad, set: {searcher: gradient}}
  - {name: uniso-t, label: UniSO-T, set: &vanilla {contrastive: false, lipschitz: false}}
  - {name: uniso-n, label: UniSO-N, set: *vanilla}
