# Figure 10 of the GTG paper. The report plots score against time.
tasks: [ant, dkitty]
seeds: 8
preset: paper
methods:
  - {name: gtg, grid: {sampler: [ddpm, ddim], sampling_steps: [5, 10, 20, 50, 100, 200]}}
