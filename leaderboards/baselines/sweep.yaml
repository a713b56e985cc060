# Every baseline at its quick preset, beside chance. See docs/baselines.md.
tasks: [tfbind8, gtopx2]
seeds: 4
preset: quick
methods:
  - random
  - grad-ascent
  - grad-ascent-mean
  - grad-ascent-min
  - cma-es
  - bo-qei
  - reinforce
  - coms
  - nemo
  - roma
  - iom
  - bdi
  - ict
  - tri-mentoring
  - fgm
  - match-opt
  - ram
  - {name: ram, label: ram (RankCosine), set: {loss: rankcosine}}
  - cbas
  - {name: cbas, label: cbas (autofocused), set: {autofocus: true}}
  - mins
  - ddom
  - expt
  - bonet
  - pgs
