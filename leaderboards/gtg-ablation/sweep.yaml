# GTG's five main settings, one at a time, around its quick preset: H = 64, C = 8, α = 1, K = 50 and ε = 0.3.
tasks: [tfbind8]
seeds: 4
methods:
  - {name: gtg, label: "H={H}", grid: {H: [16, 32, 64]}}
  - {name: gtg, label: "C={C}", grid: {C: [1, 8, 16, 32, 48]}}
  - {name: gtg, label: "α={alpha}", grid: {alpha: [0.4, 0.6, 0.8, 1.0, 1.2]}}
  - {name: gtg, label: "K={K}", grid: {K: [5, 20, 50]}}
  - {name: gtg, label: "ε={epsilon}", grid: {epsilon: [0.01, 0.1, 0.3]}}
  - random
