# Table 15 of the GTG paper, which does not say how long it pretrains.
tasks: [tfbind8, {name: tfbind10, rows: 50000}, superconductor, ant, dkitty]
seeds: 3
preset: paper
variants: [sparse-0.01]
methods:
  - expt
  - gtg
  - {name: gtg, label: gtg with pretraining, set: {pretrain_steps: 10000}}
