# UniSO's Table 8: one model for Design-Bench, against single-task methods.
tasks: [ant, dkitty, superconductor, tfbind8, tfbind10]
preset: paper
methods:
  - {name: uniso-t, label: UniSO-T, set: {searcher: ea}}
  - bo-qei
  - cma-es
  - reinforce
  - grad-ascent
  - grad-ascent-mean
  - grad-ascent-min
  - cbas
  - mins
  - ddom
  - bonet
  - gtg
  - coms
  - roma
  - iom
  - bdi
  - ict
  - tri-mentoring
  - pgs
  - fgm
  - match-opt
  - ram
