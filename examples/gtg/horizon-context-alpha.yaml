# Figures 3 and 9 of the GTG paper. The values on each axis are our choice.
tasks: [dkitty, ant]
seeds: 8
preset: paper
methods:
  - {name: gtg, label: "H={H}, C={C}", grid: {H: [16, 32, 64], C: [0, 8, 16, 32, 48]}}
  - {name: gtg, label: "α={alpha}", grid: {alpha: [0.2, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0, 5.0]}}
