# Figure 8 of the GTG paper. The values on each axis are our choice.
tasks: [tfbind8]
seeds: 8
preset: paper
methods:
  - {name: gtg, label: "K={K}", grid: {K: [10, 20, 50, 100, 200]}}
  - {name: gtg, label: "ε={epsilon}", grid: {epsilon: [0.01, 0.02, 0.05, 0.1, 0.2]}}
