# Every method at its quick preset. UniSO's two models are each fitted once a seed, over all eight tasks.
tasks: [branin, tfbind8, tfbind10, superconductor, gtopx2, gtopx3, gtopx4, gtopx6]
seeds: 4
methods:
  - random
  - screen
  - scout
  - gtg
  - uniso-t
  - uniso-n
  - bn-expert
  - grad-ascent
  - grad-ascent-mean
  - grad-ascent-min
  - cma-es
  - bo-qei
  - reinforce
  - cbas
  - mins
  - coms
  - nemo
  - roma
  - iom
  - bdi
  - ict
  - tri-mentoring
  - ddom
  - bonet
  - pgs
  - fgm
  - match-opt
  - ram
  - expt
